"""The documented variable whose effect shows only while the other sources of a lock answer."""

from tests.support.cli import tfenv
from tests.support.mirror import serve


def test_rocm_mirror(tmp_path):
    machine = ["--platform", "linux-x64", "--gfx", "gfx1100", "--rocm", "6.4.2"]
    with serve(tmp_path) as site:
        tfenv("lock", "--profile", "rocm", *machine, cwd=tmp_path, env={"TFENV_TF_ROCM_MIRROR": site.url}, status=None)
    assert site.requests
