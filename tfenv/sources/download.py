"""Plain downloads through requests: streamed, resumed, retried and cached."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import requests
from filelock import FileLock

from tfenv.errors import TfenvError
from tfenv.sources import cache
from tfenv.sources.model import Detail, download_failed, hash_mismatch
from tfenv.sources.network import Network, certificates, path_of_url, proxies, retries, timeout
from tfenv.util.files import MB, file_name_of, sha256_of
from tfenv.util.redaction import redact
from tfenv.util.wording import size

T = TypeVar("T")
Credentials = tuple[str, str] | None
DOWNLOAD_LIMIT = 16_000 * MB
_PASSING = (408, 429, 500, 502, 503, 504)


class NotThere(TfenvError):
    """The source answered that it has no such file, so another source may be tried."""


def local_path(address: str) -> Path | None:
    if address.startswith("file:"):
        return path_of_url(address)
    return None if "://" in address else Path(address)


def cached(sha256: str) -> Path | None:
    path = cache.part("downloads") / sha256
    return path if path.is_file() and sha256_of(path) == sha256 else None


def download(
    address: str,
    network: Network,
    *,
    flag: str,
    sha256: str | None = None,
    auth: Credentials = None,
    detail: Detail | None = None,
) -> Path:
    """The file, in the cache unless it is local. `flag` is how a user names another source."""
    name = file_name_of(address)
    if sha256 and (path := cached(sha256)):
        return path
    if path := local_path(address):
        if not path.is_file():
            raise _not_there(download_failed(name, [f"{path}: 404, no such file"], network, flag))
        return _checked(path, name, sha256)
    # Google's newer file names carry no version, so the key is the whole address.
    key = cache.part("downloads") / ("address-" + hashlib.sha256(redact(address).encode()).hexdigest())
    with FileLock(key.with_suffix(".lock")):
        if sha256 is None and key.is_file() and (path := cached(key.read_text("ascii", "replace")[:64] or "-")):
            return path
        partial = key.with_suffix(".partial")
        _persist(lambda: _transfer(address, partial, auth, detail), name, network, flag, partial)
        digest = sha256_of(partial)
        if sha256 not in (None, digest):
            partial.unlink()
            raise hash_mismatch(name, [f"expected {sha256}", f"found {digest}"])
        os.replace(partial, key.with_name(digest))
        key.write_text(digest)
        return key.with_name(digest)


def fetch_json(address: str, network: Network, *, flag: str, auth: Credentials = None) -> object:
    def ask() -> object:
        with _get(address, auth, {}) as reply:
            reply.raise_for_status()
            return reply.json()

    return _persist(ask, file_name_of(address), network, flag)


def _checked(path: Path, name: str, sha256: str | None) -> Path:
    if sha256 and (digest := sha256_of(path)) != sha256:
        raise hash_mismatch(name, [f"expected {sha256}", f"found {digest}"])
    return path


def _not_there(failure: TfenvError) -> NotThere:
    return NotThere(failure.finding, failure.status)


def _persist(attempt: Callable[[], T], name: str, network: Network, flag: str, partial: Path | None = None) -> T:
    """Retries with back-off. An attempt that brought the file further does not count."""
    if network.offline:
        raise _not_there(download_failed(name, [], network, flag))
    failures = furthest = 0
    while True:
        try:
            return attempt()
        except requests.RequestException as problem:
            reply = problem.response
            failure = download_failed(name, [str(problem)], network, flag)
            if reply is not None and reply.status_code == 404:
                raise _not_there(failure) from None
            have = partial.stat().st_size if partial and partial.exists() else 0
            failures, furthest = (0, have) if have > furthest else (failures + 1, furthest)
            final = isinstance(problem, ValueError | requests.exceptions.SSLError)
            if final or failures > retries() or (reply is not None and reply.status_code not in _PASSING):
                raise failure from None  # the original's text holds the address, with any credentials
            asked = reply.headers.get("Retry-After", "") if reply is not None else ""
            time.sleep(min(int(asked) if asked.isascii() and asked.isdigit() else 0.25 * 2**failures, 30))


def _get(address: str, auth: Credentials, headers: dict[str, str]) -> requests.Response:
    return requests.get(
        address,
        headers=headers,
        auth=auth,
        stream=True,
        timeout=timeout(),
        verify=certificates() or True,
        proxies=proxies(),
    )


def _transfer(address: str, partial: Path, auth: Credentials, detail: Detail | None) -> None:
    validator = partial.with_suffix(".validator")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    if have and validator.exists() and (seen := validator.read_text("ascii", "ignore")):
        headers["If-Range"] = seen  # a file that has changed since is sent whole
    with _get(address, auth, headers) as reply:
        resumed = reply.status_code == 206 and reply.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if reply.status_code in (206, 416) and not resumed:
            partial.unlink(missing_ok=True)
            raise requests.ConnectionError("the server could not resume the download")
        reply.raise_for_status()
        have = have if resumed else 0
        validator.write_text(reply.headers.get("ETag") or reply.headers.get("Last-Modified") or "", "ascii", "ignore")
        reported = time.monotonic()
        with partial.open("ab" if resumed else "wb") as file:
            for block in reply.iter_content(MB // 16):
                have += file.write(block)
                if have > DOWNLOAD_LIMIT:
                    partial.unlink()
                    raise requests.exceptions.InvalidHeader(f"the file is over {size(DOWNLOAD_LIMIT)}")
                if detail and time.monotonic() - reported > 5:
                    reported = time.monotonic()
                    detail(f"{file_name_of(address)}: {size(have)}")


def forget_download(sha256: str) -> None:
    (cache.part("downloads") / sha256).unlink(missing_ok=True)
