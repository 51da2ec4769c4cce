"""Seeded property tests: whatever a parser is given, it answers or raises TfenvError."""

import json

from hypothesis import given
from hypothesis import strategies as st

import tfenv
from tests.support.cli import V1
from tests.support.properties import answers_or_refuses, mutated
from tfenv.util.records import dump, load


@given(st.data())
def test_locks(folder, data):
    (folder / "a.lock").write_text(json.dumps(mutated(data, json.loads((V1 / "tfenv.lock").read_text()))))
    with answers_or_refuses():
        lock = tfenv.Lock.read(folder / "a.lock")
        assert load(tfenv.Lock, dump(lock)) == lock
        assert all(len(runtime.digest) == 64 and runtime.tensorflow for runtime in lock.runtimes)
