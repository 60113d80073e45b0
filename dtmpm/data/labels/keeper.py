"""Data that keeps a ledger of its own, as a mail state does, and shares it with the projects on it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Statement(NamedTuple):
    """What someone said of a row. Without a `label`, they took one back. `time` is empty if unknown."""

    id: str
    label: str | None
    origin: str
    time: str
    author: str


class Keeper(Protocol):
    @property
    def classes(self) -> Sequence[str]: ...

    def stamp(self) -> str:
        """Return a value that changes when there is more to hear."""

    def statements(self) -> list[Statement]:
        """Return the newest on each row, with all that it has been told taken into account."""

    def tell(self, statements: Sequence[Statement]) -> None:
        """On return they are on disk. It does not wait for a job that is at work on the data."""
