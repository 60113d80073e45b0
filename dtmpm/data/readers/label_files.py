"""Read a file of ids and labels, which has often been through a spreadsheet."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.data.readers.base import TableFile
from dtmpm.data.readers.cells import unprotect
from dtmpm.data.readers.columns import as_text
from dtmpm.data.readers.files import open_table
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.labels import label_key
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.errors import InputError
from dtmpm.files import filesystem

MARK_PREFIX = "dtmpm_"

_EXPORT_COLUMNS = ["id", "label", "score", "probability"]
_EXPORT_HEADER = ",".join(_EXPORT_COLUMNS).encode()
_HEADER_BYTES = 2**16


class Answer(NamedTuple):
    """One row of a labels file. A blank `label` is empty. `marks` holds the sheet's own notes on the row."""

    label: str
    marks: dict[str, str]


def read_label_files(
    source: str, header: Header | None, unlabeled: str | None
) -> Iterator[tuple[str, dict[str, Answer]]]:
    """Yield each file that `source` names, with its answer for each id.

    The columns are called id and label, or as they are in the data's `header`.
    """
    id_names = ["id", *([header.id] if header and header.id else [])]
    label_names = ["label", *([header.label] if header and header.label else [])]
    for entry in find_files([source]):
        url = entry.url
        file = open_table(entry, TableOptions(decimal="."), id_names + label_names)
        answers: dict[str, Answer] = {}
        for id_, label, marks in _rows(file, id_names, label_names):
            key = label_key(label, unlabeled)
            earlier = answers[id_].label if id_ in answers else ""
            if key and earlier and label_key(earlier) != key:
                raise InputError(
                    f"{url} labels id {quoted(id_)} both {quoted(earlier)} and {quoted(label)}. Keep one."
                )
            if not earlier:
                answers[id_] = Answer(label if key else "", marks)
        yield url, answers


def _rows(
    file: TableFile, id_names: list[str], label_names: list[str]
) -> Iterator[tuple[str, str, dict[str, str]]]:
    names = file.header.names if file.header else ()
    keys = [name_key(name) for name in names]
    positions = [
        next((keys.index(key) for key in map(name_key, choices) if key in keys), None)
        for choices in (id_names, label_names)
    ]
    if file.header and not file.header.named and len(names) == 2:
        positions = [0, 1]
    if None in positions:
        raise InputError(
            f"{file.url} needs a header with the columns id and label. It has {listed(names) or 'none'}."
        )
    marks = {
        key.removeprefix(MARK_PREFIX): at
        for at, name in enumerate(names)
        if (key := name.strip().lower()).startswith(MARK_PREFIX)
    }
    for piece in file.pieces(1, True):
        for batch in piece(frozenset(range(len(names)))):
            columns = (
                as_text(batch.table.column(at).combine_chunks()) for at in [*positions, *marks.values()]
            )
            for id_, label, *notes in zip(
                *(unprotect(column).to_pylist() for column in columns), strict=True
            ):
                yield id_, label, dict(zip(marks, notes, strict=True))


def holds_typed_labels(url: str, *, is_sheet: bool) -> bool:
    """Whether a file may hold labels that a person gave. An export holds none."""
    system, path = filesystem(url)
    start = system.cat_file(path, 0, _HEADER_BYTES).replace(b"\0", b"").lower()
    if b"label" not in start or (start.startswith(_EXPORT_HEADER) and MARK_PREFIX.encode() not in start):
        return False
    try:
        (entry,) = find_files([url])
        file = open_table(entry, TableOptions(decimal="."), ["id", "label"])
        keys = [name_key(name) for name in (file.header.names if file.header else ())]
        if "label" not in keys or not (is_sheet or "id" in keys) or keys[:4] == _EXPORT_COLUMNS:
            return "label" in keys and any(key.startswith(MARK_PREFIX) for key in keys)
        return any(label for label, _, _ in _rows(file, ["label"], ["label"]))
    except InputError:
        return url.lower().endswith(".csv")


def loose_ids(ids: pa.Array) -> pa.Array:
    """Remove what a spreadsheet adds to an id or takes from it.

    >>> loose_ids(pa.array(["007", "'007", '="007"', "7.0", "1,007", "A07"])).to_pylist()
    ['7', '7', '7', '7', '1007', 'a07']
    """
    ids = pc.replace_substring_regex(pc.utf8_lower(ids), '^\'+|^="(.*)"$', r"\1")
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+(\.0+)?$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^\+?0*(\d+?)(\.0*|,00?)?$", r"\1")
