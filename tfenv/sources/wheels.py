"""Python wheels, through uv."""

import os
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from tfenv.errors import Exit, TfenvError
from tfenv.findings import error
from tfenv.profiles import catalog
from tfenv.profiles.model import Packages, Source
from tfenv.sources import cache
from tfenv.sources.model import Detail, LockedFile, download_failed, hash_mismatch, only_downloads
from tfenv.sources.network import CONNECTIONS, Network, child_environment, path_of_url, python_index, retries, timeout
from tfenv.util import process
from tfenv.util.files import file_name_of, sha256_of
from tfenv.util.redaction import redact
from tfenv.util.versions import numbers

_TRIPLES = {"win-x64": "x86_64-pc-windows-msvc", "osx-x64": "x86_64-apple-darwin", "osx-arm64": "aarch64-apple-darwin"}
_SYSCONFIG = threading.Lock()  # before Python 3.12, a second thread can see its variables half filled
_UV_GLIBCS = (17, 28, *range(31, 41))
_OLD_MANYLINUX = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}
# The user's UV_ variables that say how to connect. The others could change what is installed.
_PASSED_ON = re.compile(
    r"UV_(INDEX_\w+_(USERNAME|PASSWORD)|INDEX_STRATEGY|KEYRING_PROVIDER|NATIVE_TLS|SYSTEM_CERTS|CONCURRENT_\w+|CREDENTIALS_DIR)"
)


@dataclass(frozen=True)
class Interpreter:
    """The Python that wheels are chosen for. It need not exist on this machine."""

    platform: str
    python: str
    glibc: str | None = None

    def arguments(self) -> list[str]:
        # uv knows no level between 2.17 and 2.28; wheels for 2.27 are found under 2.28 and checked afterwards.
        have = (*numbers(self.glibc or "2.28"), 0, 0)[1]
        level = max((known for known in _UV_GLIBCS if known <= have + (have == 27)), default=17)
        machine = "aarch64" if self.platform.endswith("arm64") else "x86_64"
        return [
            "--python-version",
            self.python,
            "--python-platform",
            _TRIPLES.get(self.platform, f"{machine}-manylinux_2_{level}"),
        ]


def glibc_floor(file: str) -> str | None:
    """The oldest glibc that a wheel's name admits."""
    floors = [
        _OLD_MANYLINUX.get(old) or f"2.{new}" for old, new in re.findall(r"(manylinux\d+)_|manylinux_2_(\d+)_", file)
    ]
    return min(floors, key=numbers, default=None)


def resolve_wheels(
    packages: Packages, interpreter: Interpreter, network: Network, *, dependencies: bool
) -> list[LockedFile]:
    direct = [f"{name} @ {address}" for name, address in _direct(packages).items()]
    with cache.scratch() as folder:
        arguments = ["pip", "compile", "-", "--format", "pylock.toml", "--quiet", *_selection(packages, interpreter)]
        for option in ("constraints", "overrides", "excludes"):
            if lines := getattr(packages, option):
                (folder / f"{option}.txt").write_text("\n".join(lines), encoding="utf-8")
                arguments += [f"--{option}", f"{option}.txt"]
        arguments += [] if dependencies else ["--no-deps"]
        outcome = _uv(arguments, packages, network, folder, "\n".join([*packages.wheels, *direct]))
        if not outcome.ok:
            raise _failure(outcome, network, resolving=True)
        return [_locked(entry, folder, network) for entry in catalog.parse_toml(outcome.stdout).get("packages", ())]


def install_wheels(
    files: Sequence[LockedFile],
    packages: Packages,
    interpreter: Interpreter,
    network: Network,
    target: Path,
    detail: Detail,
) -> None:
    """Unpacks exactly these files into `target`. They share the cache's bytes, and must only be read."""
    direct = _direct(packages)
    lines = [
        (f"{file.name} @ {direct[file.name]}" if file.name in direct else f"{file.name}=={file.version}")
        + f" --hash=sha256:{file.sha256}"
        for file in files
    ]
    arguments = ["pip", "install", "-r", "-", "--no-deps", "--require-hashes", "--target", os.fspath(target.absolute())]
    arguments += ["--link-mode", "hardlink"]

    on_line = only_downloads(detail)
    with cache.scratch() as folder:
        outcome = _uv(
            [*arguments, *_selection(packages, interpreter)], packages, network, folder, "\n".join(lines), on_line
        )
    if not outcome.ok:
        if name := re.search(r"[Hh]ash mismatch for `([\w.-]+)", outcome.stderr):
            forget([name[1]], wait=False)
            file = next((file.file for file in files if file.name == canonicalize_name(name[1])), name[1])
            raise hash_mismatch(file, outcome.tail())
        raise _failure(outcome, network, resolving=False)
    (target / ".lock").unlink(missing_ok=True)


def forget(names: Iterable[str], wait: bool = True) -> None:
    """Drops packages from the cache, so that they are fetched again."""
    command = [_uv_program(), "cache", "clean", "--no-config", "--cache-dir", os.fspath(cache.part("wheels")), *names]
    process.run(command, timeout=600 if wait else 5)


def _uv_program() -> str:
    from uv import find_uv_bin

    with _SYSCONFIG:
        return find_uv_bin()


def _direct(packages: Packages) -> dict[str, str]:
    return {
        parse_wheel_filename(file_name_of(place))[0]: place if "://" in place else Path(place).absolute().as_uri()
        for place in packages.locations
    }


def _selection(packages: Packages, interpreter: Interpreter) -> list[str]:
    """Wheels only: a source package runs its own code, and would be built for the wrong Python."""
    named = [word for name in packages.from_source for word in ("--no-binary", name)]
    return [*interpreter.arguments(), "--only-binary", ":all:", *named]


def _repositories(packages: Packages, network: Network) -> tuple[list[str], list[str]]:
    """AMD's indexes and flat listings."""
    indexes: list[str] = []
    listings: list[str] = []
    for entry in packages.repositories:
        key, _, folder = entry.partition(":")
        if row := catalog.table("rocm")["repositories"].get(key):
            site = network.rocm_mirror or os.environ.get("TFENV_TF_ROCM_MIRROR") or row["site"]
            (listings if row.get("flat") else indexes).append(
                "/".join(filter(None, [site.rstrip("/"), row["path"], folder])) + "/"
            )
    return indexes, listings


def _uv(
    arguments: list[str], packages: Packages, network: Network, cwd: Path, stdin: str, on_line: Detail | None = None
) -> process.Outcome:
    index = python_index(network)
    indexes, listings = _repositories(packages, network)
    env = {k: v for k, v in child_environment().items() if not k.startswith("UV_") or _PASSED_ON.fullmatch(k)}
    # Addresses travel in variables, because other users can read a command line.
    settings = {
        "UV_DEFAULT_INDEX": index.default,
        "UV_INDEX": " ".join(indexes + index.extras),
        "UV_FIND_LINKS": ",".join(listings + index.find_links),
        "UV_INSECURE_HOST": " ".join([*index.trusted_hosts, *os.environ.get("UV_INSECURE_HOST", "").split()]),
        "UV_INDEX_STRATEGY": env.get("UV_INDEX_STRATEGY")
        or ("unsafe-best-match" if index.pip_rules or indexes else None),
        "UV_CONCURRENT_DOWNLOADS": env.get("UV_CONCURRENT_DOWNLOADS") or str(CONNECTIONS),
        "UV_HTTP_TIMEOUT": str(timeout()),
        "UV_HTTP_RETRIES": str(retries()),
        "UV_CACHE_DIR": os.fspath(cache.part("wheels")),
    }
    env |= {name: value for name, value in settings.items() if value}
    flags = ["--no-config", "--no-progress", "--color", "never", "--no-python-downloads", "--python", sys.executable]
    flags += ["--offline"] * network.offline + ["--no-index"] * index.no_index
    return process.run_streaming([_uv_program(), *arguments, *flags], env=env, cwd=cwd, stdin=stdin, on_line=on_line)


def _failure(outcome: process.Outcome, network: Network, resolving: bool) -> TfenvError:
    lines = [
        line for line in outcome.tail(14) if not re.match(r"\s*(Using |Resolved |Download(ing|ed) |Prepared )", line)
    ]
    text = " ".join(" ".join(lines).split())
    unreachable = network.offline or re.search(r"\b40[13]\b|could not be queried", text)
    # An index that lacks TensorFlow itself is a wrong address, not a conflict between packages.
    unreachable = unreachable or re.search(
        r"Because (tensorflow|tensorflow-(cpu|gpu|intel|rocm))(\[[\w-]+\])? was not found", text
    )
    if resolving and "No solution found" in text and not unreachable:
        cause = redact(re.sub(r"^.*?(?=Because|[Cc]ause:)|[Cc]ause: |[\u2500-\u25ff\xd7]", "", text).strip())
        fix = "Check the names and versions given with --with and -r, or choose another --tensorflow or --python."
        return TfenvError(
            error("packages-conflict", "the packages cannot be installed together", cause, fix), Exit.NO_FIT
        )
    return download_failed("the Python packages", lines or [f"uv {outcome.ending}"], network, "--index-url")


def _locked(entry: catalog.Row, cwd: Path, network: Network) -> LockedFile:
    def name_of(option: catalog.Row) -> str:
        return str(option.get("name") or file_name_of(option.get("url") or option["path"]))

    options = entry.get("wheels") or [entry.get("archive") or entry["sdist"]]
    # A compiled build beats a pure one, and of those the one for the oldest glibc runs in the most places.
    option = min(
        options,
        key=lambda o: (
            name_of(o).endswith("-any.whl"),
            "-linux_" in name_of(o),
            numbers(glibc_floor(name_of(o)) or "0"),
        ),
    )
    digest, size, url = option.get("hashes", {}).get("sha256"), option.get("size"), option.get("url", "")
    published = digest is not None
    if digest is None:
        if url and not url.startswith("file:"):
            from tfenv.sources.download import download

            path = download(url, network, flag="--index-url")
        else:
            path = path_of_url(url) if url else cwd / option["path"]
        digest, size = sha256_of(path), path.stat().st_size
    return LockedFile(
        source=Source.WHEEL,
        name=entry["name"],
        version=entry.get("version") or str(parse_wheel_filename(name_of(option))[1]),
        file=name_of(option),
        sha256=digest,
        size=size,
        published_hash=published,
    )
