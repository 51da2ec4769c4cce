"""How to connect: time limits, retries, proxies and certificates, as the user set them for any of the tools."""

import os
from dataclasses import dataclass

from tfenv.sources.settings import CondaSettings, PipSettings, read_conda_settings, read_pip_settings

# For each of uv and rattler, which run side by side. Their own 50 at once make name servers and proxies drop requests.
CONNECTIONS = 6
LONGEST_PAUSE = 30  # seconds between two attempts
_DEFAULT_TIMEOUT = 60
_DEFAULT_RETRIES = 4
_LARGEST_NUMBER = 86400


@dataclass(frozen=True, kw_only=True, repr=False)  # no repr: a proxy's address may hold credentials
class Connection:
    timeout: int  # seconds of silence after which a connection counts as stalled
    retries: int
    certificates: str | None  # the file of a private certificate authority
    proxies: dict[str, str]  # by scheme, for the schemes that the usual variables do not cover

    def child_environment(self) -> dict[str, str]:
        """The environment for uv and rattler, which both read these variables."""
        env = dict(os.environ)
        for scheme, proxy in self.proxies.items():
            env[f"{scheme.upper()}_PROXY"] = proxy
        if self.certificates:
            env["SSL_CERT_FILE"] = self.certificates
        return env


def read_connection() -> Connection:
    pip = read_pip_settings()
    conda = read_conda_settings()
    timeout = os.environ.get("TFENV_TF_TIMEOUT") or os.environ.get("UV_HTTP_TIMEOUT") or pip.timeout
    retries = os.environ.get("TFENV_TF_RETRIES") or os.environ.get("UV_HTTP_RETRIES") or pip.retries
    return Connection(
        timeout=max(1, _whole_number(timeout, _DEFAULT_TIMEOUT)),
        retries=_whole_number(retries, _DEFAULT_RETRIES),
        certificates=_certificates(pip, conda),
        proxies=_proxies(pip, conda),
    )


def _whole_number(text: str | None, default: int) -> int:
    digits = (text or "").partition(".")[0]
    if digits.isascii() and digits.isdigit():
        return min(int(digits), _LARGEST_NUMBER)
    return default


def _certificates(pip: PipSettings, conda: CondaSettings) -> str | None:
    variables = [os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")]
    for setting in filter(None, [pip.cert, *variables, conda.ssl_verify]):
        path = os.path.expanduser(setting)
        if os.path.isfile(path):
            return path
    return None


def _proxies(pip: PipSettings, conda: CondaSettings) -> dict[str, str]:
    variables = {name.lower() for name in os.environ}
    proxies = {}
    for scheme in ("http", "https"):
        if f"{scheme}_proxy" in variables or "all_proxy" in variables:
            continue
        if proxy := pip.proxy or conda.proxies.get(scheme):
            proxies[scheme] = proxy
    return proxies
