"""Stand-in system files, in a private mount namespace."""

import shlex
import subprocess
from pathlib import Path

from tests.support.cli import missing, need

WSL2_KERNEL = "5.15.167.4-microsoft-standard-WSL2"


def need_namespaces():
    need("unshare")
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        missing("needs unprivileged user namespaces")


def inside(scratch, files):
    """A command prefix under which `files` exist. Each maps an absolute path to text, or to a Path to copy."""
    need_namespaces()
    scratch.mkdir(parents=True, exist_ok=True)
    steps, covered = [], []
    for number, (name, content) in enumerate(files.items()):
        source, path = content, Path(name)
        if not isinstance(content, Path):
            source = scratch / f"file-{number}"
            source.write_text(content)
            source.chmod(0o755)
        if name.startswith("/proc/"):
            steps.append(["mount", "--bind", source, path])
            continue
        if not any(path.is_relative_to(folder) for folder in covered):
            nearest = next(folder for folder in path.parents if folder.is_dir())
            covered.append(Path(*nearest.parts[:3]) if name.startswith("/sys/") else nearest)
            steps += _writable(covered[-1], scratch / f"layer-{number}")
        steps += [["mkdir", "-p", path.parent], ["cp", "--remove-destination", source, path]]
    script = " && ".join(shlex.join(map(str, step)) for step in steps) or "true"
    return ["unshare", "-Urm", "sh", "-c", script + ' && exec "$@"', "sh"]


def _writable(folder, layer):
    if folder.parts[1] == "sys":
        return [["mount", "-t", "tmpfs", "none", folder]]
    # The real folder's entries stay reachable, through links into a second mount of it.
    layer.mkdir(exist_ok=True)
    return [
        ["mount", "--rbind", folder, layer],
        ["mount", "--make-rprivate", layer],
        [
            "sh",
            "-c",
            'mkdir -p "$0.new" && mount -t tmpfs none "$0.new" && ln -s "$0"/* "$0.new"/ && mount --bind "$0.new" "$1"',
            layer,
            folder,
        ],
    ]


def wsl(kernel=WSL2_KERNEL):
    return {"/proc/sys/kernel/osrelease": kernel + "\n", "/proc/version": f"Linux version {kernel} (gcc) #1 SMP\n"}


def amd(*targets, rocm=None):
    """`targets` are gfx_target_version numbers, such as 110000 for gfx1100. Node 0 is the CPU."""
    nodes = "/sys/class/kfd/kfd/topology/nodes"
    files = {f"{nodes}/{n}/properties": f"simd_count 1\ngfx_target_version {t}\n" for n, t in enumerate([0, *targets])}
    return files | ({"/opt/rocm/.info/version": f"{rocm}-47\n"} if rocm else {})
