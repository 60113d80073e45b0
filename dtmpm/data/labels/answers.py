"""From labels files to the rows that they mean. A label that may be for another row is refused."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import NUMBER, Encoding
from dtmpm.data.ids import Found, find_ids, rounded_id
from dtmpm.data.labels.classes import NO_RULE, class_numbers, find_class
from dtmpm.data.labels.files import ROW_NUMBERS, LabelFile, read_label_files
from dtmpm.data.labels.gaps import LabelRule, find_gaps
from dtmpm.data.labels.resaved import as_numbers
from dtmpm.data.labels.same_rows import check_rows
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.search import rows_holding
from dtmpm.data.store.tables import Store
from dtmpm.errors import DtmpmWarning, InputError, Remedy

NO_OPTIONS = TableOptions()

_ROUNDED = "A spreadsheet seems to have rounded it: format the id column as text, and copy the ids again"
_NAME_OF_IDS = re.compile(r"(?i:(^|[ _.-])(id|key|no|nr|num|number|index)\.?|^#)$|[a-z](Id|ID)$")
_PROBED_IDS = 50


class Answer(NamedTuple):
    """One row of a labels file. A blank `label` is empty. `marks` holds the sheet's own notes on the row."""

    label: str
    marks: dict[str, str]


def label_rule(dataset: Dataset, options: TableOptions = NO_OPTIONS) -> LabelRule:
    """Return the rule for a dataset's labels files: its own, but for what `options` say."""
    if options.unlabeled and find_class(dataset.classes, options.unlabeled) is not None:
        raise InputError(
            f"{quoted(options.unlabeled)} is a class of the stored rows, so it cannot mean unlabelled. "
            "Make the store again with that option, or leave it out."
        )
    return LabelRule(options.unlabeled, options.spellings).over(getattr(dataset, "label_rule", NO_RULE))


def read_answers(
    dataset: Dataset, files: Sequence[str], options: TableOptions = NO_OPTIONS, *, blanks: bool = False
) -> list[dict[int, Answer]]:
    """Return each file's answers by row number. Rows without a label are left out, unless `blanks`."""
    return [answers for _, answers in answers_by_file(dataset, files, options, blanks=blanks)]


def answers_by_file(
    dataset: Dataset, files: Sequence[str], options: TableOptions, *, blanks: bool = False
) -> list[tuple[str, dict[int, Answer]]]:
    encoding, source, rule = dataset.encoding, dataset.source(), label_rule(dataset, options)
    charset = options.charset or encoding.form.charset
    sheets = [sheet for file in files for sheet in read_label_files(file, encoding.header, charset)]
    known = dict(zip(dataset.classes, source.class_counts, strict=True))
    gaps, doubts = find_gaps({sheet.url: Counter(sheet.labels) for sheet in sheets}, rule, known, typed=True)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    places = [
        [at for at, label in enumerate(sheet.labels) if label not in gaps or (blanks and sheet.ids[at])]
        for sheet in sheets
    ]
    ids = {sheet.ids[at]: None for sheet, chosen in zip(sheets, places, strict=True) for at in chosen}
    found = find_ids(source, ids) if ids else {}
    return [
        (sheet.url, _answers(sheet, _rows_meant(dataset, sheet, chosen, found), gaps, rule))
        for sheet, chosen in zip(sheets, places, strict=True)
    ]


def _rows_meant(
    dataset: Dataset, sheet: LabelFile, places: list[int], found: Mapping[str, list[Found]]
) -> list[tuple[int, int]]:
    """Pair some places in the file with rows of the data. An id means each copy of its row."""
    ids = [sheet.ids[at] for at in places]
    if not ids:
        return []
    if (rounded := rounded_id(dataset.source(), sheet.ids)) is not None:
        raise InputError(
            f"{sheet.url} labels id {quoted(rounded)}, whose last digits may be lost, and other rows differ "
            f"only in those. {_ROUNDED}. If it is right, put an apostrophe before it."
        )
    copies = _copies(dataset, {id_: found[id_] for id_ in ids if len(found[id_]) > 1})
    try:
        firsts = (found[id_][:1] if id_ in copies else found[id_] for id_ in ids)
        rows = np.array(
            [
                only_row(row, id_, sheet.url, dataset.encoding).row_number
                for row, id_ in zip(firsts, ids, strict=True)
            ]
        )
        checked = check_rows(dataset, sheet, places, rows)
    except InputError:
        _require_row_numbers(dataset, sheet, ids)
        raise
    if checked is None or (checked != rows).any():
        _require_row_numbers(dataset, sheet, ids)
    meant = zip(places, ids, (rows if checked is None else checked).tolist(), strict=True)
    return [(at, each) for at, id_, row in meant for each in copies.get(id_, [row])]


def _copies(dataset: Dataset, shared: Mapping[str, list[Found]]) -> dict[str, list[int]]:
    """Return the rows of each id that is on several only because overlapping files repeat one row."""
    numbers = sorted({row.row_number for rows in shared.values() for row in rows})
    if not numbers:
        return {}
    values = dict(zip(numbers, map(repr, dataset.originals(np.array(numbers)).to_pylist()), strict=True))
    return {
        id_: [row.row_number for row in rows]
        for id_, rows in shared.items()
        if len({(row.id, values[row.row_number]) for row in rows}) == 1
    }


def only_row(rows: list[Found], id_: str, url: str, encoding: Encoding) -> Found:
    if not id_:
        raise InputError(f"{url} has a label without an id. Give it one, or remove the row.")
    if len(rows) == 1:
        return rows[0]
    if rows:
        raise InputError(
            f"{url} labels id {quoted(id_)}, which rows {rows[0].row_number} and {rows[1].row_number} "
            "(counting from 0) could both be. Give each row its own id, or do without the column of ids."
        )
    if re.fullmatch(r"\d([.,]\d+)?e\+?\d+|\d{15}0+", id_, re.IGNORECASE):
        fix = _ROUNDED
    elif encoding.header and encoding.header.id:
        fix = f"Ids are the values of column {quoted(encoding.header.id)}"
    else:
        problem = f"{url} labels id {quoted(id_)}, which no row has: the ids are row numbers from 0."
        raise InputError(problem, Remedy("id", when="to name the rows by a column"))
    raise InputError(f"{url} labels id {quoted(id_)}, which no row has. {fix}.")


def _require_row_numbers(dataset: Dataset, sheet: LabelFile, ids: list[str]) -> None:
    """Refuse ids that would be read as row numbers, if a column of the table may be meant."""
    header = dataset.encoding.header
    if sheet.ids_are_ours or header is None or header.id is not None or not isinstance(dataset, Store):
        return
    kinds = {column.name: column.kind for column in dataset.encoding.columns}
    probes = as_numbers(list(dict.fromkeys(ids))[:_PROBED_IDS])
    for name in filter(_NAME_OF_IDS.search, header.names):
        problem = f"The ids in {sheet.url} may be row numbers from 0, or the values of column {quoted(name)}."
        fix = f"For row numbers, name the file's column of ids {ROW_NUMBERS!r}; otherwise"
        is_possible = name_key(name) == "id" and name in header.dropped
        if kinds.get(name) == NUMBER and None not in probes:
            holders = rows_holding(dataset, pa.table({name: pa.array(probes, pa.float64())}), {})
            is_possible = (
                all(holders)
                and any(number not in found for number, found in zip(probes, holders, strict=True))
                and (name_key(name) == "id" or all(len(found) == 1 for found in holders))
            )
        elif name in header.dropped and not is_possible:
            warnings.warn(DtmpmWarning(f"{problem} {fix}", Remedy("id", name)), stacklevel=2)
        if is_possible:
            raise InputError(f"{problem} {fix}", Remedy("id", name)) from None


def _answers(
    sheet: LabelFile, rows: Sequence[tuple[int, int]], gaps: Collection[str], rule: LabelRule
) -> dict[int, Answer]:
    answers: dict[int, Answer] = {}
    for at, row in rows:
        label = "" if sheet.labels[at] in gaps else sheet.labels[at]
        earlier = answers[row].label if row in answers else ""
        if label and earlier and class_numbers([label], [earlier], rule)[0]:
            raise InputError(
                f"{sheet.url} labels id {quoted(sheet.ids[at])} both {quoted(earlier)} and {quoted(label)}. "
                "Keep one."
            )
        if not earlier:
            answers[row] = Answer(label, {name: notes[at] for name, notes in sheet.marks.items()})
    return answers
