"""Reads the settings that the user keeps for pip, uv and conda. They have no repr, since they may hold credentials."""

import configparser
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from tfenv.errors import TfenvError, bad_input
from tfenv.util.files import read_optional
from tfenv.util.records import ShapeError, load
from tfenv.util.toml import parse_toml

_YES = ("1", "true", "yes", "on")


@dataclass(frozen=True, kw_only=True, repr=False)
class PipSettings:
    index_url: str | None
    extra_index_urls: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    no_index: bool
    timeout: str | None
    retries: str | None
    cert: str | None
    proxy: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class UvIndex:
    """An [[index]] table."""

    url: str
    name: str | None = None
    default: bool = False
    explicit: bool = False  # only for packages that ask for it by name

    @property
    def argument(self) -> str:
        """The index as uv takes it. uv finds an index's credentials by its name."""
        if self.name is None:
            return self.url
        return f"{self.name}={self.url}"


@dataclass(frozen=True, kw_only=True, repr=False)
class UvSettings:
    """The fields have the names of uv's keys."""

    index: tuple[UvIndex, ...] = ()
    index_url: str | None = None
    extra_index_url: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    allow_insecure_host: tuple[str, ...] = ()
    no_index: bool = False


@dataclass(frozen=True, kw_only=True, repr=False)
class CondaSettings:
    channels: tuple[str, ...]
    mirrors: tuple[str, ...]  # of conda-forge
    custom_base: str | None  # the address that conda-forge lies below
    channel_alias: str | None  # the address that every channel lies below
    ssl_verify: str | None
    proxies: dict[str, str]  # by scheme


def read_pip_settings() -> PipSettings:
    values: dict[str, str] = {}
    for file in _pip_files():
        values |= _read_pip_file(file)
    for name, value in os.environ.items():
        if name.startswith("PIP_") and value:
            values[_pip_key(name.removeprefix("PIP_"))] = value
    return PipSettings(
        index_url=values.get("index-url"),
        extra_index_urls=tuple(values.get("extra-index-url", "").split()),
        find_links=tuple(values.get("find-links", "").split()),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        no_index=values.get("no-index", "").lower() in _YES,
        timeout=values.get("timeout") or values.get("default-timeout"),
        retries=values.get("retries"),
        cert=values.get("cert"),
        proxy=values.get("proxy"),
    )


def _pip_files() -> list[Path]:
    """In pip's order: system, user, environment folder, PIP_CONFIG_FILE."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    if sys.platform == "win32":
        name = "pip.ini"
        folders = [Path(os.environ.get("PROGRAMDATA", ""), "pip"), _home() / "pip"]
    else:
        name = "pip.conf"
        folders = [Path(entry, "pip") for entry in os.environ.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
        folders += [Path("/etc"), _home() / ".pip", _home() / "Library/Application Support/pip"]
    folders += [_config_home() / "pip", Path(sys.prefix)]
    files = [folder / name for folder in folders]
    if chosen:
        files.append(Path(chosen))
    return files


def _read_pip_file(file: Path) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(read_optional(file) or "")
    except configparser.Error as problem:
        raise _damaged(file) from problem
    values: dict[str, str] = {}
    for section in ("global", "install"):
        if parser.has_section(section):
            values |= {_pip_key(key): value for key, value in parser.items(section)}
    return values


def _pip_key(name: str) -> str:
    return name.lower().replace("_", "-")


def read_uv_settings() -> UvSettings:
    settings = UvSettings()
    values: dict[str, object] = {}
    for file in _uv_files():
        try:
            table = parse_toml(read_optional(file) or "")
            table |= table.get("pip", {})
            values |= {key.replace("-", "_"): value for key, value in table.items()}
            settings = load(UvSettings, values)  # after each file, so that an error names the right one
        except ShapeError as problem:
            raise _damaged(file, f"{problem}.") from problem
        except (ValueError, TypeError) as problem:
            raise _damaged(file) from problem
    return settings


def _uv_files() -> list[Path]:
    """The system's, the user's, and the nearest above the working folder."""
    if os.environ.get("UV_NO_CONFIG"):
        return []
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [Path(chosen)]
    files = [Path("/etc/uv/uv.toml"), _config_home() / "uv/uv.toml"]
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / "uv.toml"):
            return [*files, folder / "uv.toml"]
    return files


def read_conda_settings() -> CondaSettings:
    values: dict[str, object] = {}
    for file in _conda_files():
        text = os.path.expandvars(read_optional(file) or "")
        try:
            values |= yaml.safe_load(text) or {}
        except (yaml.YAMLError, TypeError, ValueError) as problem:
            raise _damaged(file) from problem
    proxies = _table(values.get("proxy_servers"))
    return CondaSettings(
        channels=_texts(values.get("channels")),
        mirrors=_texts(_table(values.get("mirrored_channels")).get("conda-forge")),
        custom_base=_text(_table(values.get("custom_channels")).get("conda-forge")),
        channel_alias=os.environ.get("CONDA_CHANNEL_ALIAS") or _text(values.get("channel_alias")),
        ssl_verify=os.environ.get("CONDA_SSL_VERIFY") or _text(values.get("ssl_verify")),
        proxies={scheme: str(proxy) for scheme, proxy in proxies.items() if proxy},
    )


def _conda_files() -> list[Path]:
    files = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc"), _config_home() / "conda/.condarc"]
    files += [_home() / ".conda/.condarc", _home() / ".condarc", _home() / ".mambarc"]
    for name in ("CONDARC", "MAMBARC"):
        if chosen := os.environ.get(name):
            files.append(Path(chosen))
    return files


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value
    return None


def _texts(value: object) -> tuple[str, ...]:
    if isinstance(value, list):
        return tuple(map(str, value))
    if isinstance(value, str):
        return (value,)
    return ()


def _table(value: object) -> dict[str, object]:
    if isinstance(value, dict):
        return value
    return {}


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # Path.home() raises for a user who has none


def _config_home() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA", ""))
    return Path(os.environ.get("XDG_CONFIG_HOME") or _home() / ".config")


def _damaged(file: Path, cause: str = "Its syntax is wrong.") -> TfenvError:
    # The parser's own message would quote the line, which may hold a password.
    return bad_input("settings-damaged", f"cannot read the settings in {file}", cause, "Mend or remove it.")
