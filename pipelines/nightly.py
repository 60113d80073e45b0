"""Run one night of a project: take the files that were dropped and the sheet's answers, and export.

FOLDER/drop/           Tables of new or changed rows. Write one under a name that begins with a dot, and
                       rename it when it is whole. An id may be in only one of a night's files.
FOLDER/sheet.csv       The rows that wait for a person, who fills it in and saves it under the same name.
FOLDER/labels.parquet  Every row's label and status.
FOLDER/reading/        The files of a night that has not ended. The next takes them again, so a file
                       that was refused is mended or removed here.
FOLDER/taken/          The files that are in the project. They may be deleted.

The exit status is 0 if the guarantee stands, 3 if it does not, 2 for bad input and 1 for another failure.
"""

import argparse
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import locket

if not __package__:  # Run as a file, not with -m.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from dtmpm.cli.main import main as dtmpm

STANDS, FALLEN = 0, 3


def claim(folder: Path) -> list[Path]:
    """Move the dropped files out of the feed's reach, and return all that wait, the oldest first."""
    reading, now = folder / "reading", datetime.now(UTC)
    for path in sorted((folder / "drop").glob("[!.]*")):
        path.rename(reading / f"{now:%Y%m%dT%H%M%S.%f}-{path.name}")
    return sorted(reading.glob("[!.]*"))


def night(project: str, folder: Path, cluster: Sequence[str] = ()) -> int:
    for name in ("drop", "reading", "taken"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    with locket.lock_file(folder / ".lock"):
        tables, sheet = claim(folder), str(folder / "sheet.csv")
        status = dtmpm(["update", project, *map(str, tables), "--labels", sheet, "--out", sheet, *cluster])
        if status not in (STANDS, FALLEN):
            return status
        # Left in the way, they would be parsed every night, and would undo later changes to their rows.
        for path in tables:
            path.rename(folder / "taken" / path.name)
        exported = dtmpm(
            ["export", project, "--out", str(folder / "labels.parquet"), "--overwrite", *cluster]
        )
    return status or exported


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("project", metavar="PROJECT")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="its workers must see both at the same paths")
    args = parser.parse_args(argv)
    return night(args.project, args.folder, ["--scheduler", args.scheduler] if args.scheduler else [])


if __name__ == "__main__":
    sys.exit(main())
