"""Seeded property tests: whatever a parser is given, it answers or raises TfenvError."""

import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.support.cli import V1
from tests.support.properties import answers_or_refuses, mutated
from tfenv.runtime.manifest import Manifest, read_manifest
from tfenv.util.records import dump, load


@given(st.data())
def test_manifests(folder, data):
    (folder / "tfenv.json").write_text(json.dumps(mutated(data, json.loads((V1 / "tfenv.json").read_text()))))
    with answers_or_refuses():
        manifest = read_manifest(folder)
        assert load(Manifest, dump(manifest)) == manifest
        assert all(".." not in Path(runtime.path).parts for runtime in manifest.runtimes)
