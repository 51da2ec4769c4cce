"""How to connect: time limits, retries, proxies and certificates, as the user set them for any of the tools."""

import os
from dataclasses import dataclass

from tfenv.sources.certificates import tls_variables
from tfenv.sources.settings import CondaSettings, PipSettings, read_conda_settings, read_pip_settings
from tfenv.util.variables import parse_number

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
    certificates: tuple[str, ...]  # the files and folders of authorities that the user named
    proxies: dict[str, str]  # by scheme, for the schemes that the usual variables do not cover

    def child_environment(self) -> dict[str, str]:
        """The environment for uv and rattler, which both read these variables."""
        env = {name: value for name, value in os.environ.items() if name not in ("SSL_CERT_FILE", "SSL_CERT_DIR")}
        for scheme, proxy in self.proxies.items():
            env[f"{scheme.upper()}_PROXY"] = proxy
        return env | tls_variables(self.certificates)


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
    number = parse_number(text, at_most=_LARGEST_NUMBER)
    if number is None:
        return default
    return int(number)


def _certificates(pip: PipSettings, conda: CondaSettings) -> tuple[str, ...]:
    variables = [os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")]
    folders = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    settings = filter(None, [pip.cert, *variables, *folders, conda.ssl_verify])
    paths = dict.fromkeys(map(os.path.expanduser, settings))
    return tuple(filter(os.path.exists, paths))  # conda's setting may also be a word, such as truststore


def _proxies(pip: PipSettings, conda: CondaSettings) -> dict[str, str]:
    variables = {name.lower() for name in os.environ}
    proxies = {}
    for scheme in ("http", "https"):
        if f"{scheme}_proxy" in variables or "all_proxy" in variables:
            continue
        if proxy := pip.proxy or conda.proxies.get(scheme):
            proxies[scheme] = proxy
    return proxies
