"""Read a file of ids and labels, which has often been through a spreadsheet."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.errors import InputError
from dtmpm.readers.base import TableFile
from dtmpm.readers.cells import unprotect
from dtmpm.readers.columns import as_text
from dtmpm.readers.files import find_files, open_table
from dtmpm.readers.header import Header, listed
from dtmpm.readers.labels import label_key
from dtmpm.readers.options import TableOptions
from dtmpm.readers.spelling import name_key, quoted


def read_label_files(
    source: str, header: Header | None, unlabeled: str | None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each file that `source` names, with its label for each id. Rows with no label are left out.

    The columns are called id and label, or as they are in the data's `header`.
    """
    id_names = ["id", *([header.id] if header and header.id else [])]
    label_names = ["label", *([header.label] if header and header.label else [])]
    for url, size in find_files([source]).items():
        file = open_table(url, size, TableOptions(decimal="."), id_names + label_names)
        labels: dict[str, str] = {}
        for id_, label in _pairs(file, id_names, label_names):
            if (key := label_key(label, unlabeled)) and label_key(labels.setdefault(id_, label)) != key:
                raise InputError(
                    f"{url} labels id {quoted(id_)} both {quoted(labels[id_])} and {quoted(label)}. Keep one."
                )
        yield url, labels


def _pairs(file: TableFile, id_names: list[str], label_names: list[str]) -> Iterator[tuple[str, str]]:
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
    for piece in file.pieces(1, True):
        for batch in piece(frozenset(range(len(names)))):
            columns = (as_text(batch.table.column(at).combine_chunks()) for at in positions)
            yield from zip(*(unprotect(column).to_pylist() for column in columns), strict=True)


def loose_ids(ids: pa.Array) -> pa.Array:
    """Remove what a spreadsheet adds to an id or takes from it.

    >>> loose_ids(pa.array(["007", "'007", '="007"', "7.0", "1,007", "A07"])).to_pylist()
    ['7', '7', '7', '7', '1007', 'a07']
    """
    ids = pc.replace_substring_regex(pc.utf8_lower(ids), '^\'+|^="(.*)"$', r"\1")
    grouped = pc.match_substring_regex(ids, r"^\d{1,3}(,\d{3})+(\.0+)?$")
    ids = pc.if_else(grouped, pc.replace_substring(ids, ",", ""), ids)
    return pc.replace_substring_regex(ids, r"^\+?0*(\d+?)(\.0*|,00?)?$", r"\1")
