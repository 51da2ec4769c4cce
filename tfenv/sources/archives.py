"""Google's libtensorflow archives."""

import os
from pathlib import Path

from tfenv.errors import TfenvError
from tfenv.profiles import catalog
from tfenv.profiles.model import Source
from tfenv.sources.download import download, forget_download
from tfenv.sources.model import Detail, LockedFile
from tfenv.sources.network import Network
from tfenv.sources.unpack import Destination, unpack_file
from tfenv.util.files import file_name_of
from tfenv.util.hashing import sha256_of


def lock_archive(path: str, version: str, network: Network, detail: Detail) -> LockedFile:
    """Locks the archive at a path below the site. Google publishes no hashes, so it is fetched to learn its own."""
    file = _fetch(path, network, detail)
    return LockedFile(
        source=Source.ARCHIVE,
        name="libtensorflow",
        version=version,
        file=path,
        sha256=sha256_of(file),
        size=file.stat().st_size,
        published_hash=False,
    )


def install_archive(file: LockedFile, network: Network, root: Path, detail: Detail) -> None:
    """Unpacks the libraries, the headers and the licences into `root`."""

    def place(name: str) -> Destination | None:
        top = name.partition("/")[0]
        if top in ("lib", "include") or "LICENSE" in top:
            return Destination(root, name)
        return None

    try:
        archive = _fetch(file.file, network, detail, file.sha256)
        unpack_file(archive, file_name_of(file.file), place)
    except TfenvError:
        forget_download(file.sha256)  # with no hash to go by, a bad download shows only now
        raise


def _fetch(path: str, network: Network, detail: Detail, sha256: str | None = None) -> Path:
    site = network.archive_mirror or os.environ.get("TFENV_TF_ARCHIVE_MIRROR") or catalog.libtensorflow().archive.site
    return download(f"{site.rstrip('/')}/{path}", network, flag="--archive-mirror", sha256=sha256, detail=detail)
