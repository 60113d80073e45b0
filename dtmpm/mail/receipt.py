"""What the last sync saw and said, so that a sync of nothing new can answer without importing NumPy."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import locket

from dtmpm import __version__
from dtmpm.mail.folders import Listing, is_remote, stamp_of
from dtmpm.mail.settings import SyncSettings

_FILE = "receipt.json"


@dataclass(frozen=True)
class SyncSummary:
    """`changed` counts earlier verdicts that changed. `problems` gives a reason for each source.

    `topics` counts the messages of the inbox that are proposed for each folder.
    """

    generation: int
    messages: int
    verdicts: dict[str, int]
    labels: dict[str, int]
    problems: dict[str, str]
    spam_cutoff: float | None = None
    advice: list[str] = field(default_factory=list)
    topics: dict[str, int] = field(default_factory=dict)
    relabeled: bool = False
    new: int = 0
    parsed: int = 0
    deleted: int = 0
    changed: int = 0
    corrections: int = 0
    space_fitted: bool = False


def leave_receipt(
    folder: str, archives: list[str], settings: SyncSettings, listing: str, summary: SyncSummary
) -> None:
    """Note that a sync of these files has nothing to do. Needs the lock. It may be lost or cut short."""
    seen = _seen(folder, archives)
    if not (old := _read(folder, settings)) or (old["seen"], old["listing"]) != (seen, listing):
        receipt = {"seen": seen, "settings": _named(settings), "listing": listing, "summary": asdict(summary)}
        with suppress(OSError), open(os.path.join(folder, _FILE), "w") as file:
            json.dump(receipt, file)


def void_receipt(folder: str) -> None:
    with suppress(FileNotFoundError):
        os.remove(os.path.join(folder, _FILE))


def unchanged(folder: str, archives: Sequence[str], settings: SyncSettings) -> SyncSummary | None:
    """Return what `sync` would, if neither the archive nor the state has changed since the receipt."""
    if any(map(is_remote, archives)) or not (receipt := _read(folder, settings)):
        return None
    folder, paths = os.path.abspath(folder), list(dict.fromkeys(map(os.path.abspath, archives)))
    with suppress(OSError, locket.LockError), locket.lock_file(os.path.join(folder, ".lock"), timeout=0):
        if receipt["seen"] == _seen(folder, paths):
            listing = Listing.under(folder, paths)
            if listing.digest == receipt["listing"] and not (
                listing.walk.disturbed or listing.walk.unreadable
            ):
                return SyncSummary(**receipt["summary"])
    return None


def _read(folder: str, settings: SyncSettings) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError), open(os.path.join(folder, _FILE)) as file:
        receipt = json.load(file)
        if settings == SyncSettings() or receipt["settings"] == _named(settings):
            return receipt
    return None


def _named(settings: SyncSettings) -> list[str]:
    return [repr(settings), os.getcwd() if settings.roles or settings.ca_file else ""]


def _seen(folder: str, archives: list[str]) -> list[Any]:
    """Every change to a state shows outside its immutable pieces. The logs matter only with new mail."""
    stamps = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {"segments"}
        for name in names:
            if name not in (_FILE, ".lock") and not name.endswith(".log"):
                stamps[f"{parent}/{name}"] = stamp_of(os.stat(f"{parent}/{name}"))
    return [__version__, archives, os.stat(folder).st_mode, sorted(os.listdir(f"{folder}/segments")), stamps]
