"""A file to fetch, named so that any mirror can serve it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tfenv.errors import TfenvError, disk_full, transfer_failed
from tfenv.profiles.model import Source
from tfenv.sources.network import Network
from tfenv.util.files import INSIDE, PLAIN_NAME
from tfenv.util.records import checked
from tfenv.util.redaction import redact

Detail = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class LockedFile:
    source: Source
    name: str = field(metadata=PLAIN_NAME)
    version: str = field(metadata=PLAIN_NAME)
    file: str = field(metadata=INSIDE)  # for conda, with its platform folder; for archives, with their path
    sha256: str = field(metadata=checked(re.compile(r"[0-9a-f]{64}").fullmatch, "64 hexadecimal digits"))
    size: int | None = None
    published_hash: bool = True  # false where upstream gives none, and this is the one that was first seen
    noarch_python: bool = False


def only_downloads(detail: Detail | None) -> Detail:
    """Passes on the lines of a tool's output that tell of a download."""

    def on_line(line: str) -> None:
        if detail and re.match(r"\s*Download(ing|ed) ", line):
            detail(redact(line.strip()))

    return on_line


def hash_mismatch(file: str, evidence: list[str]) -> TfenvError:
    cause = "The file that was served is not the one that is locked or listed. It was not installed."
    fix = (
        "Try again or through another mirror. If the file really was replaced upstream, deploy with --upgrade or "
        "lock again."
    )
    return transfer_failed("hash-mismatch", f"{file} has the wrong SHA-256", cause, fix, map(redact, evidence))


def download_failed(what: str, lines: list[str], network: Network, flag: str) -> TfenvError:
    """One error from a tool's complaint. `flag` is how to name another source for these files."""
    text = " ".join(lines).lower()
    evidence = [redact(line.strip()) for line in lines]
    if "no space left" in text or "disk quota" in text:
        return disk_full(evidence[-1])
    if network.offline:
        cause, fix = (
            "--offline was given, and the cache does not hold it.",
            "Run the same command once without --offline.",
        )
    elif re.search(r"\b40[13]\b|unauthori[sz]ed|forbidden", text):
        cause = "The server refused access (401 or 403): the credentials are missing or wrong."
        fix = f"Put them in ~/.netrc, or in the address given to {flag}."
    elif "certificate" in text:
        cause, fix = (
            "The server's certificate is not trusted.",
            "Set SSL_CERT_FILE to a bundle with your certificate authority.",
        )
    elif re.search(r"\b404\b", text):
        cause, fix = "The server does not have it (404).", f"Check the address, or name another source with {flag}."
    else:
        cause = "The server could not be reached, or the transfer kept failing."
        fix = f"Check the network and proxy (HTTPS_PROXY) and try again, or name a mirror with {flag}."
    return transfer_failed("download-failed", f"could not download {what}", cause, fix, evidence)
