import pytest

from tests.support.doctor import forbid_io_in_rules


@pytest.fixture(autouse=True)
def crashes_surface(monkeypatch, tmp_path):
    """A check that crashes or a rule that reads fails the test, and nothing of the contributor's own CUDA is found."""
    monkeypatch.setenv("TFENV_TF_DEBUG", "1")
    for name in ("LD_LIBRARY_PATH", "XLA_FLAGS", "NVIDIA_VISIBLE_DEVICES", "PYTHONPATH", "TF_USE_LEGACY_KERAS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    forbid_io_in_rules(monkeypatch)
