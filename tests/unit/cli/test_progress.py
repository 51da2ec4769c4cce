"""The line that says how much there is to download."""

from dataclasses import replace

import pytest

from tests.support.cli import V1
from tfenv.cli.progress import download_size
from tfenv.storage.lockfile import Lock

MB = 10**6


@pytest.mark.parametrize(
    ("sizes", "missing", "words"),
    [
        ([30 * MB, 20 * MB], 50 * MB, "50 MB in 2 files"),
        ([30 * MB, 20 * MB], 20 * MB, "20 MB of 50 MB in 2 files; the rest is already here"),
        ([30 * MB, 20 * MB], 0, "0 MB (50 MB in 2 files, already here)"),
        ([30 * MB, None], 30 * MB, "30 MB in 1 file; not counted: 1 file of unknown size"),
    ],
)
def test_the_download_is_told_apart_from_what_is_here(sizes, missing, words):
    lock = Lock.read(V1 / "tfenv.lock")
    runtime = lock.runtimes[0]
    files = tuple(replace(runtime.files[0], sha256=str(number) * 64, size=size) for number, size in enumerate(sizes))
    assert download_size(replace(lock, runtimes=(replace(runtime, files=files),)), missing) == words
