"""From labels files to the rows that they mean. A label that may be for another row is refused."""

import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dtmpm.core.origins import ORIGINS
from dtmpm.data.dataset import Dataset
from dtmpm.data.encoding import NUMBER, Encoding
from dtmpm.data.ids import Found, find_ids, rounded_id
from dtmpm.data.labels.classes import NO_RULE, class_numbers, find_class, group_spellings
from dtmpm.data.labels.files import ROW_NUMBERS, LabelFile, read_label_files
from dtmpm.data.labels.gaps import LabelRule, find_gaps
from dtmpm.data.labels.resaved import as_numbers
from dtmpm.data.labels.same_rows import check_rows
from dtmpm.data.labels.votes import DISPUTED, Vote, annotator_name
from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.data.store.search import rows_holding
from dtmpm.data.store.tables import Store
from dtmpm.errors import DtmpmWarning, InputError, Remedy

NO_OPTIONS = TableOptions()

_ROUNDED = "A spreadsheet seems to have rounded it: format the id column as text, and copy the ids again"
_NAME_OF_IDS = re.compile(r"(?i:(^|[ _.-])(id|key|no|nr|num|number|index)\.?|^#)$|[a-z](Id|ID)$")
PROBED_IDS = 50


class Answer(NamedTuple):
    """One line of the labels file at `url`. It has an `origin` only if its sheet gives one."""

    row: int
    vote: Vote
    origin: str
    url: str

    @property
    def label(self) -> str:
        return self.vote.label or ""


def label_rule(dataset: Dataset, options: TableOptions = NO_OPTIONS) -> LabelRule:
    """Return the rule for a dataset's labels files: its own, but for what `options` say."""
    if options.unlabeled and find_class(dataset.classes, options.unlabeled) is not None:
        raise InputError(
            f"{quoted(options.unlabeled)} is a class of the stored rows, so it cannot mean unlabelled. "
            "Make the store again with that option, or leave it out."
        )
    return LabelRule(options.unlabeled, options.spellings).over(getattr(dataset, "label_rule", NO_RULE))


def read_answers(
    dataset: Dataset, files: Sequence[str], options: TableOptions = NO_OPTIONS, annotator: str = ""
) -> list[Answer]:
    """Return the answers, the oldest first. `annotator` gave those for which no column names anyone."""
    return [each for _, answers in answers_by_file(dataset, files, options, annotator) for each in answers]


def as_votes(
    dataset: Dataset, answers: Sequence[Answer], options: TableOptions = NO_OPTIONS
) -> dict[int, list[Vote]]:
    """Return all the answers to the rows that a named person answered, with each class spelt in one way."""
    votes: dict[int, list[Vote]] = {each.row: [] for each in answers if each.vote.annotator}
    if not (polled := [each for each in answers if each.row in votes]):
        return {}
    rule, spellings = label_rule(dataset, options), [each.label for each in polled]
    known = dict.fromkeys(dataset.classes, 0)
    classes = list(group_spellings({polled[0].url: Counter(spellings)}, rule, known).counts)
    for each, number in zip(polled, class_numbers(spellings, classes, rule).tolist(), strict=True):
        votes[each.row].append(each.vote._replace(label=classes[number]) if number >= 0 else each.vote)
    return votes


def _signed(sheets: Iterable[LabelFile], annotator: str) -> list[tuple[LabelFile, str]]:
    """Each file of one folder or glob is a person's, but for those that settle ties, which come last."""
    found = list(sheets)
    own = [sheet for sheet in found if DISPUTED not in sheet.marks]
    names = [annotator] * len(own)
    if len(own) > 1 and not annotator:
        start = posixpath.commonprefix([sheet.url for sheet in own]).rfind("/") + 1
        names = [sheet.url[start:] for sheet in own]
        stems = [annotator_name(posixpath.splitext(name)[0]) for name in names]
        names = stems if len(set(stems)) == len(stems) else names
    return [*zip(own, names, strict=True), *((each, annotator) for each in found if DISPUTED in each.marks)]


def answers_by_file(
    dataset: Dataset, files: Sequence[str], options: TableOptions, annotator: str = ""
) -> list[tuple[str, list[Answer]]]:
    encoding, source, rule = dataset.encoding, dataset.source(), label_rule(dataset, options)
    charset = options.charset or encoding.form.charset
    signed = [
        pair
        for file in files
        for pair in _signed(read_label_files(file, encoding.header, charset), annotator)
    ]
    sheets = [sheet for sheet, _ in signed]
    known = dict(zip(dataset.classes, source.class_counts, strict=True))
    gaps, doubts = find_gaps({sheet.url: Counter(sheet.labels) for sheet in sheets}, rule, known, typed=True)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    places = [[at for at, label in enumerate(sheet.labels) if label not in gaps] for sheet in sheets]
    ids = {sheet.ids[at]: None for sheet, chosen in zip(sheets, places, strict=True) for at in chosen}
    found = find_ids(source, ids) if ids else {}
    return [
        (sheet.url, _answers(sheet, _rows_meant(dataset, sheet, chosen, found), name, rule))
        for (sheet, name), chosen in zip(signed, places, strict=True)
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
        if not sheet.ids_are_ours:
            require_row_numbers(dataset, sheet.url, ids)
        raise
    if not sheet.ids_are_ours and (checked is None or (checked != rows).any()):
        require_row_numbers(dataset, sheet.url, ids)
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


def require_row_numbers(dataset: Dataset, url: str, ids: list[str]) -> None:
    """Refuse ids that would be read as row numbers, if a column of the table may be meant."""
    header = dataset.encoding.header
    if header is None or header.id is not None or not isinstance(dataset, Store):
        return
    kinds = {column.name: column.kind for column in dataset.encoding.columns}
    probes = as_numbers(list(dict.fromkeys(ids))[:PROBED_IDS])
    for name in filter(_NAME_OF_IDS.search, header.names):
        problem = f"The ids in {url} may be row numbers from 0, or the values of column {quoted(name)}."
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


def _answers(sheet: LabelFile, rows: Sequence[tuple[int, int]], author: str, rule: LabelRule) -> list[Answer]:
    """A row may come twice only where a column says who answered."""
    answers: dict[tuple[int, str], Answer] = {}
    blank = [""] * len(sheet.ids)
    people, origins = sheet.marks.get("annotator", blank), sheet.marks.get("origin", blank)
    for at, row in rows:
        label, name, origin = sheet.labels[at], annotator_name(people[at]), origins[at].strip().lower()
        if name or (earlier := answers.get((row, name))) is None:
            vote = Vote(label, name or author, DISPUTED in sheet.marks)
            answers[row, name] = Answer(row, vote, origin if origin in ORIGINS else "", sheet.url)
        elif class_numbers([label], [earlier.label], rule)[0]:
            raise InputError(
                f"{sheet.url} labels id {quoted(sheet.ids[at])} both {quoted(earlier.label)} and "
                f"{quoted(label)}. Keep one, or say who gave each in a column 'annotator'."
            )
    return list(answers.values())
