"""The certificate authorities to trust: the public ones, the system's and those that the user named, all together."""

import hashlib
import logging
import os
import re
import ssl
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import certifi
import truststore

from tfenv.sources import cache
from tfenv.util.drafts import write_atomic
from tfenv.util.files import list_folder, read_optional

log = logging.getLogger(__name__)

# Where Linux keeps its store. Python's own default will not do: conda's Python, for one, has a bundle of its own.
# Sources: truststore's _openssl.py, and each distribution's update-ca-certificates or update-ca-trust.
_LINUX_STORES = (
    "/etc/ssl/certs",  # Debian, Ubuntu, Alpine, Arch
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # SUSE
    "/etc/ssl/cert.pem",
)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----([A-Za-z0-9+/=\s]+)-----END CERTIFICATE-----")


def tls_context(named: Sequence[str]) -> ssl.SSLContext:
    """For requests. truststore asks the system, on Windows and macOS through its own verifier."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for certificate in _authorities(named):
        with suppress(ssl.SSLError):  # a damaged one must not take the others with it
            context.load_verify_locations(cadata=certificate)
    return context


def tls_variables(named: Sequence[str]) -> dict[str, str]:
    """For uv and rattler. To them SSL_CERT_FILE replaces every other authority, so it gets a bundle of all."""
    variables = {"UV_SYSTEM_CERTS": "true"}  # rattler needs no switch
    if named or (sys.platform == "linux" and not _read(_LINUX_STORES)):
        variables["SSL_CERT_FILE"] = os.fspath(_bundle(named))
    return variables


def _bundle(named: Sequence[str]) -> Path:
    text = "".join(_authorities(named))
    path = cache.part("certificates") / f"{hashlib.sha256(text.encode()).hexdigest()}.pem"
    with cache.scratch() as drafts:
        write_atomic(path, text, drafts)
    return path


def _authorities(named: Sequence[str]) -> list[str]:
    """Each certificate once, as PEM."""
    certificates = _read([certifi.where()]) + _system_store()
    for location in named:
        found = _read([location])
        log.info("trusting %d certificates from %s", len(found), location)
        certificates += found
    return list(dict.fromkeys(certificates))


def _system_store() -> list[str]:
    """macOS's keychain is missing here: Python cannot list what it trusts."""
    if sys.platform == "linux":
        return _read(_LINUX_STORES)
    return [ssl.DER_cert_to_PEM_cert(der) for der in ssl.create_default_context().get_ca_certs(binary_form=True)]


def _read(locations: Iterable[str]) -> list[str]:
    """The certificates in files and folders, without any private key that lies among them."""
    files: list[str] = []
    for location in locations:
        files += [location, *(os.path.join(location, name) for name in list_folder(location))]
    texts = [read_optional(file) or "" for file in filter(os.path.isfile, files)]
    certificates = []
    for body in dict.fromkeys(_CERTIFICATE.findall("".join(texts))):  # a system's folder has each three times
        with suppress(ValueError):
            der = ssl.PEM_cert_to_DER_cert(f"{ssl.PEM_HEADER}{body}{ssl.PEM_FOOTER}")
            certificates.append(ssl.DER_cert_to_PEM_cert(der))
    return certificates
