"""The errors of a download, worded alike whichever tool made it."""

import re

from tfenv.errors import TfenvError, disk_full, transfer_failed
from tfenv.sources.network import Network
from tfenv.util.redaction import redact


def hash_mismatch(file: str, evidence: list[str]) -> TfenvError:
    cause = "The file that was served is not the one that is locked or listed. It was not installed."
    fix = (
        "Try again or through another mirror. If the file really was replaced upstream, deploy with --upgrade or "
        "lock again."
    )
    return transfer_failed("hash-mismatch", f"{file} has the wrong SHA-256", cause, fix, map(redact, evidence))


def check_hash(file: str, expected: str | None, found: str) -> None:
    """Raises TfenvError if a hash is expected and another was found."""
    if expected is not None and found != expected:
        raise hash_mismatch(file, [f"expected {expected}", f"found {found}"])


def download_failed(what: str, lines: list[str], network: Network, flag: str, *, missing: bool = False) -> TfenvError:
    """One error from a tool's complaint. `flag` is how to name another source for these files.

    `missing` says that the source is known not to have the file.
    """
    complaint = " ".join(lines).lower()
    evidence = [redact(line.strip()) for line in lines]
    if "no space left" in complaint or "disk quota" in complaint:
        return disk_full(evidence[-1])
    if network.offline:
        cause = "--offline was given, and the cache does not hold it."
        fix = "Run the same command once without --offline."
    elif not missing and re.search(r"\b40[13]\b|unauthori[sz]ed|forbidden", complaint):
        cause = "The server refused access (401 or 403): the credentials are missing or wrong."
        fix = f"Put them in ~/.netrc, or in the address given to {flag}."
    elif not missing and "certificate" in complaint:
        cause = "The server's certificate is not trusted."
        fix = "Set SSL_CERT_FILE to a bundle with your certificate authority."
    elif missing or re.search(r"\b404\b", complaint):
        cause = "The server does not have it (404)."
        fix = f"Check the address, or name another source with {flag}."
    else:
        cause = "The server could not be reached, or the transfer kept failing."
        fix = f"Check the network and proxy (HTTPS_PROXY) and try again, or name a mirror with {flag}."
    return transfer_failed("download-failed", f"could not download {what}", cause, fix, evidence)
