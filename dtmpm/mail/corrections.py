"""Labels that the user gives by moving messages between watched folders."""

import os
from collections.abc import Mapping

from dtmpm.mail.catalog import Catalog
from dtmpm.mail.folders import folder_of
from dtmpm.mail.verdicts import HAM, SPAM, UNSURE, Verdicts

# An unsure message belongs with the ham, so only a move to the spam folder says anything about it.
_CONTRADICTED_BY = {SPAM: (HAM, UNSURE), HAM: (SPAM,)}


def corrections(
    before: Catalog, now: Catalog, last: Verdicts, watched: Mapping[str, int]
) -> dict[bytes, int]:
    """Return labels for known messages that have entered a watched folder against their last verdict.

    What a delivery agent files on arrival has no last verdict, and what a script files by verdict
    agrees with it, so the model never learns from itself.
    """
    if not watched:
        return {}
    entered = _members(now, watched) - _members(before, watched)
    return {key: label for key, label in entered if last.of(key) in _CONTRADICTED_BY[label]}


def _members(catalog: Catalog, watched: Mapping[str, int]) -> set[tuple[bytes, int]]:
    """A folder stands for itself alone: an inbox often has Trash and Junk as subfolders."""
    labels = {os.path.realpath(folder): label for folder, label in watched.items()}
    real: dict[str, str] = {}
    members: set[tuple[bytes, int]] = set()
    for path, contents in catalog.files.items():
        parent, _, name = path.rpartition("/")
        if parent not in real:
            real[parent] = os.path.realpath(parent)
        path = f"{real[parent]}/{name}"
        if (label := labels.get(path, labels.get(folder_of(path)))) is not None:
            members.update((place.key, label) for place in contents.places)
    return members
