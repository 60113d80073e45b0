"""Where each message stood at the last sync and where it stands now, apart from what no person did.

Our own actions count as if they had happened before the last sync, and a folder that has moved is followed.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import or_
from typing import NamedTuple

from dtmpm.mail.catalog import STALE, Catalog, Place
from dtmpm.mail.folders import folder_of, holds, is_remote
from dtmpm.mail.journal import COPIED, DONE, MARK, MOVE, Action
from dtmpm.mail.marks import JUNK_KEYWORD
from dtmpm.mail.mbox import WHOLE_FILE
from dtmpm.mail.roles import DRAFTS, INBOX, TRASH, Folder, Roles
from dtmpm.mail.state import Manifest
from dtmpm.mail.verdicts import Verdicts

_SILENT = (TRASH, DRAFTS)
_FILES_THAT_SHOW_A_COPY = 3


class Standing(NamedTuple):
    """The folders that hold a message, and the marks of its copies outside Trash and Drafts."""

    folders: frozenset[Folder] = frozenset()
    marks: int = 0

    @classmethod
    def of(cls, copies: Iterable[Place], roles: Roles) -> "Standing":
        held = [(roles.folder(place), place.marks) for place in copies]
        marks = reduce(or_, (marks for folder, marks in held if folder.role not in _SILENT), 0)
        return cls(frozenset(folder for folder, _ in held), marks)

    def is_in(self, *roles: str) -> bool:
        return any(folder.role in roles for folder in self.folders)

    @property
    def telling_folders(self) -> set[Folder]:
        return {folder for folder in self.folders if folder.role not in _SILENT}

    def entered_since(self, then: "Standing") -> "Standing":
        return Standing(self.folders - then.folders)

    def after(self, action: Action, roles: Roles) -> "Standing":
        if action.kind != MOVE:
            return self._replace(marks=self.marks & ~JUNK_KEYWORD | JUNK_KEYWORD * (action.kind == MARK))
        left = {roles.at(action.folder)} if action.status == DONE else set()
        return self._replace(folders=self.folders - left | {roles.at(action.target)})


@dataclass(frozen=True)
class Interval:
    """The time between two looks at the archive. `ours` holds what `apply` did in it.

    Of a folder's path, `was_named` and `is_named` say whether it lay in the archive then and does now, and
    `exists` whether it is there.
    """

    before: Catalog
    now: Catalog
    roles: Roles
    last: Verdicts
    was_named: Callable[[str], bool]
    is_named: Callable[[str], bool]
    exists: Callable[[str], bool]
    ours: Sequence[Action] = ()

    def standings(self) -> dict[bytes, tuple[Standing, Standing]]:
        """Return the standing then and now of each message that may have changed."""
        keys = self.now.differences(self.before) | {action.key for action in self.ours}
        old, new = self.before.copies(keys), self.now.copies(keys)
        earlier = {key: Standing.of(old[key], self.roles) for key in keys}
        for action in self.ours:
            if action.status in (DONE, COPIED):
                then = earlier[action.key]
                if action.kind == MOVE and self.roles.at(action.folder) not in then.folders:
                    # The journal has followed a moved archive, and the last catalog has not.
                    then = then._replace(folders=frozenset(f for f in then.folders if self.is_named(f.path)))
                earlier[action.key] = then.after(action, self.roles)
        return self._followed(
            {key: (earlier[key], self._standing(new[key], old[key])) for key in sorted(keys)}
        )

    def _standing(self, copies: Sequence[Place], earlier: Sequence[Place]) -> Standing:
        """A copy in an archive that is named for the first time, such as a backup, is nobody's act."""
        watched = [copy for copy in copies if self.was_named(self.roles.folder(copy).path)]
        return Standing.of(watched if watched and earlier else copies, self.roles)

    def _followed(
        self, standings: dict[bytes, tuple[Standing, Standing]]
    ) -> dict[bytes, tuple[Standing, Standing]]:
        """A folder that was renamed, or moved with its archive, is the new one that has most of its mail."""
        paths = {folder.path for then, _ in standings.values() for folder in then.folders}
        outside = {path for path in paths if not self.is_named(path)}
        if not (gone := outside | {path for path in paths if not self.exists(path)}):
            return standings
        taken = {self.roles.folder(place).path for place in self.before.places()}
        shared = Counter(
            (old.path, new.path)
            for then, now in standings.values()
            for old in then.folders
            for new in now.folders
            if old.path in gone
        )
        heirs: dict[str, str] = {}
        unlike = {pair: len({self.roles.at(path).role for path in pair}) > 1 for pair in shared}
        for old, new in sorted(shared, key=lambda pair: (unlike[pair], -shared[pair], pair)):
            if old not in heirs and new not in taken:
                heirs[old] = new
                taken.add(new)

        @cache
        def today(folder: Folder) -> Folder:
            if folder.path not in heirs:
                return folder
            heir = self.roles.at(heirs[folder.path])
            return heir if folder == self.roles.at(folder.path) else heir._replace(role=folder.role)

        followed = {}
        for key, (then, now) in standings.items():
            folders = frozenset(map(today, then.folders))
            is_lost = now.folders and any(folder.path in outside for folder in folders)
            followed[key] = now if is_lost else then._replace(folders=folders), now
        return followed

    @cached_property
    def is_copy(self) -> bool:
        """Whether the files have been written anew, as from a backup, which may be older than what we saw."""
        before, now = self.before.files, self.now.files
        if before and not self.is_named(next(iter(before))):
            return {found.stamp for found in before.values()}.isdisjoint(
                found.stamp for found in now.values()
            )
        rewritten = Counter(
            folder_of(path)
            for path, found in now.items()
            if (old := before.get(path, found)).stamp not in (found.stamp, STALE)
            and [place.offset for place in old.places[:1]] == [WHOLE_FILE]
        )
        if not (many := {folder for folder, count in rewritten.items() if count >= _FILES_THAT_SHOW_A_COPY}):
            return False
        return bool(many - {folder_of(path) for path, found in now.items() if before.get(path) == found})

    def passed_through(self) -> int:
        """Count the messages that came to an IMAP inbox and left it again, by the UIDs that they used up."""
        count = 0
        for url, new in self.now.files.items():
            old = self.before.files.get(url) if is_remote(url) else None
            if old and old.checksum == new.checksum and self.roles.at(url).role == INBOX:
                count += new.size - old.size - sum(place.offset >= old.size for place in new.places)
        return max(count, 0)


def interval_between(
    before: Manifest,
    manifest: Manifest,
    old: Catalog,
    now: Catalog,
    last: Verdicts,
    actions: Sequence[Action],
) -> Interval:
    old_tops, tops = (
        tuple(path if is_remote(path) else f"{path}/" for path in each.archives)
        for each in (before, manifest)
    )

    def was_named(path: str) -> bool:
        return f"{path}/".startswith(old_tops) or any(holds(archive, path) for archive in before.archives)

    # A single message file may be named, and its folder is then the one above it.
    around_files = set(map(folder_of, filter(os.path.isfile, manifest.archives)))
    return Interval(
        old,
        now,
        Roles.of(manifest),
        last,
        was_named=cache(was_named),
        is_named=lambda path: f"{path}/".startswith(tops) or path in around_files,
        exists=lambda path: path in manifest.remote_folders if is_remote(path) else os.path.exists(path),
        ours=[action for action in actions if action.number > manifest.journal_seen],
    )
