"""What a run keeps beside its model: the profile of its columns, and held-out predictions of its labels."""

from typing import Any

from dtmpm import files
from dtmpm.learners.base import HeldOut
from dtmpm.runs.archives import read_archive, write_archive
from dtmpm.runs.run import Run
from dtmpm.trust.profile import Profile

NOTES = "notes.zip"
NOTES_FORMAT = "dtmpm-notes"
NOTES_VERSION = 1


def write_notes(folder: str, profile: Profile | None, held_out: HeldOut | None) -> None:
    content = {"profile": profile and profile.to_stored(), "held_out": held_out and held_out._asdict()}
    write_archive(files.join(folder, NOTES), NOTES_FORMAT, NOTES_VERSION, content)


def read_profile(run: Run) -> Profile | None:
    saved = _read(run).get("profile")
    return saved and Profile.from_stored(saved)


def read_held_out(run: Run) -> HeldOut | None:
    saved = _read(run).get("held_out")
    return saved and HeldOut(**saved)


def _read(run: Run) -> dict[str, Any]:
    """The runs of the first release have no notes."""
    try:
        return read_archive(files.join(run.folder, NOTES), NOTES_FORMAT, NOTES_VERSION)
    except FileNotFoundError:
        return {}
