"""The user's mirrors, proxies and certificates, gathered from flags and from pip's, uv's and conda's settings."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tfenv.errors import bad_input
from tfenv.util.files import read_optional

# For each of uv and rattler, which run side by side. Their own 50 at once make name servers and proxies drop requests.
CONNECTIONS = 6


@dataclass(frozen=True, kw_only=True, repr=False)  # no repr: addresses may hold credentials
class Network:
    """Where to download from. What is left unset comes from the user's own settings, then from each tool's default."""

    index_url: str | None = None
    extra_index_urls: Sequence[str] = ()
    find_links: Sequence[str] = ()
    channel: str | None = None
    archive_mirror: str | None = None
    nuget_sources: Sequence[str] = ()
    rocm_mirror: str | None = None
    offline: bool = False
    project_dir: Path | None = None  # where the search for NuGet.Config starts


@dataclass(frozen=True, repr=False)
class Index:
    default: str | None
    extras: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    pip_rules: bool = False  # pip takes the best version from any index; uv, the first index that has the name
    no_index: bool = False


def _number(name: str, fallback: str | None, default: int) -> int:
    text = (os.environ.get(name) or fallback or "").partition(".")[0]
    return min(int(text), 86400) if text.isascii() and text.isdigit() else default


def timeout() -> int:
    """Seconds of silence after which a connection counts as stalled."""
    pip = pip_settings()
    return max(
        1,
        _number(
            "TFENV_TF_TIMEOUT",
            os.environ.get("UV_HTTP_TIMEOUT") or pip.get("timeout") or pip.get("default-timeout"),
            60,
        ),
    )


def retries() -> int:
    return _number("TFENV_TF_RETRIES", os.environ.get("UV_HTTP_RETRIES") or pip_settings().get("retries"), 4)


def _config_home() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", ""))
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))


def pip_settings() -> dict[str, str]:
    """In pip's order: system, user, environment folder, PIP_CONFIG_FILE, variables."""
    import configparser

    home = Path(os.path.expanduser("~"))
    if sys.platform == "win32":
        name, folders = "pip.ini", [Path(os.environ.get("PROGRAMDATA", ""), "pip"), home / "pip"]
    else:
        system = [Path(entry, "pip") for entry in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
        name, folders = "pip.conf", [*system, Path("/etc"), home / ".pip", home / "Library/Application Support/pip"]
    files = [folder / name for folder in [*folders, _config_home() / "pip", Path(sys.prefix)]]
    if chosen := os.environ.get("PIP_CONFIG_FILE"):
        files = [] if chosen == os.devnull else [*files, Path(chosen)]
    found: dict[str, str] = {}
    for file in files:
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_string(read_optional(file) or "")
        except configparser.Error as problem:
            raise _unreadable(file) from problem
        for section in filter(parser.has_section, ("global", "install")):
            found |= {key.replace("_", "-"): value for key, value in parser.items(section)}
    return found | {
        key[4:].lower().replace("_", "-"): v for key, v in os.environ.items() if key.startswith("PIP_") and v
    }


def _unreadable(file: Path) -> Exception:
    # The parser's own message would quote the line, which may hold a password.
    return bad_input(
        "settings-damaged", f"cannot read the settings in {file}", "Its syntax is wrong.", "Mend or remove it."
    )


def _uv_settings() -> dict[str, Any]:
    from tfenv.profiles.catalog import parse_toml

    found: dict[str, Any] = {}
    nearest = next((p / "uv.toml" for p in (Path.cwd(), *Path.cwd().parents) if os.path.isfile(p / "uv.toml")), None)
    chosen = os.environ.get("UV_CONFIG_FILE")
    files = (
        [Path(chosen)] if chosen else [Path("/etc/uv/uv.toml"), _config_home() / "uv/uv.toml", *filter(None, [nearest])]
    )
    for file in [] if os.environ.get("UV_NO_CONFIG") else files:
        try:
            data = parse_toml(read_optional(file) or "")
            found |= data | data.get("pip", {})
        except (ValueError, TypeError) as problem:
            raise _unreadable(file) from problem
    return found


def conda_settings() -> dict[str, Any]:
    import yaml

    home = Path(os.path.expanduser("~"))
    files = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc"), _config_home() / "conda/.condarc"]
    files += [home / ".conda/.condarc", home / ".condarc", home / ".mambarc"]
    found: dict[str, Any] = {}
    for file in [*files, *(Path(os.environ[name]) for name in ("CONDARC", "MAMBARC") if os.environ.get(name))]:
        try:
            found |= yaml.safe_load(os.path.expandvars(read_optional(file) or "")) or {}
        except (yaml.YAMLError, TypeError, ValueError) as problem:
            raise _unreadable(file) from problem
    return found | {key: v for key in ("channel_alias", "ssl_verify") if (v := os.environ.get(f"CONDA_{key.upper()}"))}


def path_of_url(address: str) -> Path:
    """Of a file: address."""
    from urllib.request import url2pathname  # it brings in http, ssl and email

    return Path(url2pathname(urlsplit(address).path))


def _reachable(locations: Iterable[str]) -> list[str]:
    """As addresses. pip passes over a local folder that is not there, where uv would stop."""
    found = []
    for location in locations:
        local = os.fspath(path_of_url(location)) if location.startswith("file:") else location
        if "://" in local:
            found.append(location)
        elif os.path.exists(os.path.expanduser(local)):
            found.append(Path(local).expanduser().absolute().as_uri())
    return list(dict.fromkeys(found))


def python_index(network: Network) -> Index:
    pip, uv, env = pip_settings(), _uv_settings(), os.environ
    named = [
        entry
        for entry in uv.get("index", [])
        if isinstance(entry, dict) and "url" in entry and not entry.get("explicit")
    ]
    defaults = [network.index_url, env.get("UV_DEFAULT_INDEX"), env.get("UV_INDEX_URL"), env.get("PIP_INDEX_URL")]
    defaults += [*(_named(entry) for entry in named if entry.get("default")), uv.get("index-url"), pip.get("index-url")]
    from_pip = _reachable([*network.extra_index_urls, *pip.get("extra-index-url", "").split()])
    from_uv = [
        *env.get("UV_INDEX", "").split(),
        *env.get("UV_EXTRA_INDEX_URL", "").split(),
        *uv.get("extra-index-url", []),
    ]
    from_uv += [_named(entry) for entry in named if not entry.get("default")]
    links = [
        *network.find_links,
        *env.get("UV_FIND_LINKS", "").split(","),
        *uv.get("find-links", []),
        *pip.get("find-links", "").split(),
    ]
    return Index(
        default=next(filter(None, defaults), None),
        extras=from_uv + from_pip,
        find_links=_reachable(filter(None, links)),
        trusted_hosts=[*pip.get("trusted-host", "").split(), *uv.get("allow-insecure-host", [])],
        pip_rules=bool(from_pip) and not from_uv,
        no_index=not network.index_url
        and (pip.get("no-index", "").lower() in ("1", "true", "yes", "on") or bool(uv.get("no-index"))),
    )


def _named(entry: dict[str, str]) -> str:
    """uv finds an index's credentials by its name."""
    return f"{entry['name']}={entry['url']}" if "name" in entry else entry["url"]


def conda_channel(network: Network) -> str:
    if chosen := network.channel or os.environ.get("TFENV_TF_CHANNEL"):
        return Path(chosen).absolute().as_uri() if os.path.isdir(chosen) else chosen
    settings = conda_settings()

    def entry(key: str) -> Any:
        return settings[key].get("conda-forge") if isinstance(settings.get(key), dict) else None

    listed = [str(name) for name in settings.get("channels") or () if "://" in str(name) and "conda-forge" in str(name)]
    bases = filter(None, [entry("custom_channels"), settings.get("channel_alias")])
    options = [
        *(entry("mirrored_channels") or ()),
        *listed,
        *(f"{str(base).rstrip('/')}/conda-forge" for base in bases),
    ]
    return str(options[0]) if options else "conda-forge"


def certificates() -> str | None:
    """A private certificate authority, wherever the user has named one."""
    named = [pip_settings().get("cert"), os.environ.get("SSL_CERT_FILE"), os.environ.get("REQUESTS_CA_BUNDLE")]
    named += [os.environ.get("CURL_CA_BUNDLE"), conda_settings().get("ssl_verify")]
    paths = (os.path.expanduser(path) for path in named if isinstance(path, str))
    return next(filter(os.path.isfile, paths), None)


def proxies() -> dict[str, str]:
    """By scheme, from pip's or conda's settings, for schemes that the usual variables do not cover."""
    conda, pip = conda_settings().get("proxy_servers"), pip_settings().get("proxy")
    return {
        scheme: str(proxy)
        for scheme in ("http", "https")
        if not any(name.lower() in (f"{scheme}_proxy", "all_proxy") for name in os.environ)
        and (proxy := pip or (conda.get(scheme) if isinstance(conda, dict) else None))
    }


def child_environment() -> dict[str, str]:
    """For uv and rattler, which both read these variables."""
    env = dict(os.environ) | {f"{scheme.upper()}_PROXY": proxy for scheme, proxy in proxies().items()}
    return env | ({"SSL_CERT_FILE": bundle} if (bundle := certificates()) else {})
