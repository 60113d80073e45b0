"""What a sync is told about the archive, checked and laid over what the state remembers."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.mail.folders import existing, holds, is_remote
from dtmpm.mail.imap.account import normal_url, only_account

if TYPE_CHECKING:
    from dtmpm.mail.state import Manifest, State


@dataclass(frozen=True)
class SyncSettings:
    """What is left out stays as it was. A spam cut-off of None gives that choice back to the labels."""

    cutoffs: Mapping[str, float | None] = field(default_factory=dict)
    roles: Mapping[str, str] | None = None
    watching: bool | None = None
    topics: bool | None = None
    ca_file: str | None = None

    def over(self, state: "State", archives: list[str]) -> "State":
        old = state.manifest
        for path in sorted(set(old.archives) - set(archives)):
            if (is_remote(path) or os.path.exists(path)) and not any(holds(new, path) for new in archives):
                warnings.warn(f"{path} is no longer named, so its mail leaves the exports.", DtmpmWarning, 2)
        ca_file = old.ca_file if self.ca_file is None else self.ca_file and existing(self.ca_file)
        return state.changed(
            archives=archives,
            cutoffs=old.cutoffs._replace(**self.cutoffs).checked(),  # type: ignore[arg-type]
            roles=_followed(old, archives) if self.roles is None else _located(self.roles, archives),
            watching=old.watching if self.watching is None else self.watching,
            topics=old.topics if self.topics is None else self.topics,
            ca_file=ca_file or None,
        )


def checked_archives(archives: Sequence[str]) -> list[str]:
    only_account(archives)
    return list(dict.fromkeys(normal_url(path) if is_remote(path) else existing(path) for path in archives))


def _followed(old: "Manifest", archives: Sequence[str]) -> dict[str, str]:
    """A folder keeps the role that it was given when its archive moves."""
    gone = [path for path in old.archives if path not in archives]
    come = [path for path in archives if path not in old.archives]

    def now(path: str) -> str:
        if any(holds(archive, path) for archive in archives):
            return path
        for before, after in zip(gone, come, strict=False):
            moved = after + path.removeprefix(before)
            is_there = is_remote(after) if is_remote(before) else os.path.exists(moved)
            if path.startswith(before) and is_there:
                return moved
        return path

    return {now(path): role for path, role in old.roles.items()}


def _located(roles: Mapping[str, str], archives: Sequence[str]) -> dict[str, str]:
    """A folder is a path, a URL, or the name of a folder of the IMAP account."""
    from dtmpm.mail.folder_names import ROLES  # Late, as a sync of nothing new counts every import.

    located, account = {}, only_account(archives)
    for folder, role in roles.items():
        if role not in ROLES:
            raise InputError(f"{role!r} is not a role. Choose from {', '.join(ROLES)}.")
        if account and not is_remote(folder) and not any(holds(archive, folder) for archive in archives):
            folder = account.url_of(folder)
        path = normal_url(folder) if is_remote(folder) else existing(folder)
        if not any(holds(archive, path) for archive in archives):
            raise InputError(f"The folder {path} is not in the archive. Name it as an ARCHIVE too.")
        located[path] = role
    return located
