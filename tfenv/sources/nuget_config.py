"""The package folders and feeds that the user's NuGet.Config files name."""

import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from tfenv.projects.msbuild import locate, read_xml
from tfenv.sources.download import Credentials
from tfenv.sources.network import Network


@dataclass(frozen=True)
class Feed:
    location: str = field(repr=False)  # an address, which may hold credentials, or a folder
    auth: Credentials = field(default=None, repr=False)


def feeds(network: Network) -> list[Feed]:
    """The folder of restored packages first, then --nuget-source or else the configured feeds."""
    sections: dict[str, dict[str, str]] = {"packagesources": {}, "disabledpackagesources": {}, "config": {}}
    logins: dict[str, Credentials] = {}
    for file in _config_files(network.project_dir or Path.cwd()):
        for section in read_xml(file, "NuGet.Config"):
            if section.tag in sections:
                _merge(section, sections[section.tag], file.parent)
            elif section.tag == "packagesourcecredentials":
                logins |= {_source_name(source.tag): _login(source) for source in section}
    folder = os.environ.get("NUGET_PACKAGES") or sections["config"].get("globalpackagesfolder")
    configured = [
        Feed(location, _from_environment(name) or logins.get(name))
        for name, location in reversed(sections["packagesources"].items())
        if sections["disabledpackagesources"].get(name, "").lower() != "true"
    ]
    chosen = [
        next((feed for feed in configured if feed.location == source), Feed(source)) for source in network.nuget_sources
    ]
    return [Feed(folder or os.path.expanduser("~/.nuget/packages")), *(chosen or configured)]


def _config_files(start: Path) -> list[Path]:
    """Farthest first, so that nearer ones override."""
    home = Path(os.path.expanduser("~"))
    user = (
        [Path(os.environ.get("APPDATA", ""), "NuGet")]
        if sys.platform == "win32"
        else [home / ".config/NuGet", home / ".nuget/NuGet"]
    )
    start = start.absolute()
    return list(filter(None, (locate(folder, "NuGet.Config") for folder in [*user, *reversed(start.parents), start])))


def _expand(text: str) -> str:
    return re.sub(r"%(\w+)%", lambda match: os.environ.get(match[1], match[0]), text)


def _merge(section: Element, values: dict[str, str], folder: Path) -> None:
    for item in section:
        key, value = item.get("key", "").strip().lower(), _expand(item.get("value", "").strip())
        if item.tag == "clear":
            values.clear()
        elif item.tag == "remove":
            values.pop(key, None)
        elif item.tag == "add" and value:
            is_path = (section.tag == "packagesources" or key == "globalpackagesfolder") and "://" not in value
            values[key] = str(folder / value.replace("\\", os.sep)) if is_path else value


def _source_name(tag: str) -> str:
    return re.sub(r"_x([0-9a-f]{4})_", lambda match: chr(int(match[1], 16)), tag)


def _login(source: Element) -> Credentials:
    values = {item.get("key", "").lower(): _expand(item.get("value", "")) for item in source}
    return (values.get("username", ""), values["cleartextpassword"]) if "cleartextpassword" in values else None


def _from_environment(name: str) -> Credentials:
    text = next((v for k, v in os.environ.items() if k.lower() == f"nugetpackagesourcecredentials_{name}"), "")
    match = re.search(r"Username=(.*?);\s*Password=([^;]*)", text, re.IGNORECASE)
    return (match[1], match[2]) if match else None
