"""A file on a server, and the error for one that is not there."""

from dataclasses import dataclass

from tfenv.errors import TfenvError
from tfenv.sources.connection import Connection
from tfenv.sources.failures import download_failed
from tfenv.sources.network import Network
from tfenv.util.files import file_name_of

Credentials = tuple[str, str] | None


class NotThere(TfenvError):
    """The source answered that it has no such file, so another source may be tried."""


@dataclass(frozen=True, repr=False)  # no repr: it may hold credentials
class Remote:
    address: str
    auth: Credentials
    network: Network
    flag: str | None
    connection: Connection

    @property
    def name(self) -> str:
        return file_name_of(self.address)


def not_there(name: str, lines: list[str], network: Network, flag: str | None) -> NotThere:
    failure = download_failed(name, lines, network, flag, missing=True)
    return NotThere(failure.finding, failure.status)
