"""Read a file of ids and labels, which has often been through a spreadsheet."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.data.labels.exports import rejected, unlisted, verdict_column
from dtmpm.data.labels.gaps import label_key
from dtmpm.data.readers.cells import unprotect
from dtmpm.data.readers.columns import as_text
from dtmpm.data.readers.files import open_table
from dtmpm.data.readers.header import Header, listed
from dtmpm.data.readers.input_file import InputFile
from dtmpm.data.readers.options import Form, TableOptions
from dtmpm.data.readers.sources import find_files
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.files import filesystem

MARK_PREFIX = "dtmpm_"
ROW_NUMBERS = "row"  # The name for a column that holds row numbers beyond doubt.

EXPORT_COLUMNS = ["id", "label", "score", "probability"]
_EXPORT_HEADER = ",".join(EXPORT_COLUMNS).encode()
# The columns in which an export says where a label came from: the words for a person, and for the model.
_PROVENANCE = {"status": ({"given", "audited"}, {"accepted", "review"}), "source": ({"given"}, {"predicted"})}
_CHOICES = "accept"  # Where Prodigy puts the options that were chosen.
_ANNOTATOR_COLUMNS = ("annotator", "annotator_id", "_annotator_id")
_HEADER_BYTES = 2**16
_ONE_COLUMN = Header(("features",))  # How a sheet shows sparse rows.


def name_in_sheet(name: str) -> str:
    """Return what a sheet calls a column of the data, so that it is not taken for one of the sheet's own."""
    key = name.strip().lower()
    return f"{name} (original)" if key in ("id", "label") or key.startswith(MARK_PREFIX) else name


@dataclass(frozen=True)
class LabelFile:
    """`marks` are a sheet's own notes, and `shown` the data's columns that it repeats, all as text.

    `ids_are_ours` says that dtmpm wrote the ids, or that they are declared as row numbers.
    """

    url: str
    ids: list[str]
    labels: list[str]
    marks: dict[str, list[str]]
    shown: pa.Table
    ids_are_ours: bool


def read_label_files(source: str, header: Header | None, charset: str | None) -> Iterator[LabelFile]:
    """Yield each file that `source` names. Its columns are named as in the data's `header`, or id and label.

    `charset` is that of a file which is not in Unicode.
    """
    header = header or _ONE_COLUMN
    expected = ["id", "label", *filter(None, [header.id, header.label])]
    for entry in find_files([source]):
        table, is_named, notes = read_as_text(entry, expected, charset)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        if not is_named and table.num_columns == 2:
            table = table.rename_columns(["id", "label"])
        yield _Columns(entry.url, table, header).label_file()


def read_as_text(
    entry: InputFile, expected: list[str], charset: str | None
) -> tuple[pa.Table, bool, Sequence[DtmpmWarning]]:
    file = open_table(entry, TableOptions(decimal="."), expected, Form(charset=charset))
    names = list(file.header.names) if file.header else []
    keys = {*map(name_key, expected), _CHOICES}
    keys |= {f"{key}.status" for key in keys}
    batches = [
        pa.table(
            [
                _cells(unlisted(column, name) if name_key(name) in keys else column)
                for name, column in zip(
                    names, map(pa.ChunkedArray.combine_chunks, batch.table.columns), strict=True
                )
            ],
            names=names,
        )
        for piece in (file.pieces(1, True) if names else ())
        for batch in piece(frozenset(range(len(names))))
    ]
    empty = pa.table(dict.fromkeys(names, pa.array([], pa.string())))
    return pa.concat_tables([empty, *batches]), bool(file.header and file.header.named), file.notes


def _cells(column: pa.Array) -> pa.Array:
    try:
        return unprotect(as_text(column))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # Lists or bytes, beside the ids and labels.
        return pa.repeat("", len(column))


class _Columns:
    """Decides which column of a file plays what part."""

    def __init__(self, url: str, table: pa.Table, header: Header) -> None:
        self._url, self._table, self._header = url, table, header
        self._names = {name_key(name): name for name in table.column_names}
        self._theirs = set(map(name_key, header.names))
        self._marks = {key: name for key, name in self._names.items() if key.startswith(MARK_PREFIX)}
        renamed = {"id (original)", "label (original)"} & self._names.keys() - self._theirs
        # A table may have a score and a probability of its own, but an export begins with them.
        has_results = (
            set(EXPORT_COLUMNS) <= self._names.keys() and not set(EXPORT_COLUMNS[2:]) <= self._theirs
        )
        self._is_export = not self._marks and (has_results or list(self._names)[:4] == EXPORT_COLUMNS)
        self._is_sheet = bool(self._marks or renamed) and not self._is_export

    def label_file(self) -> LabelFile:
        if self._is_export:
            self._table = self._rows_from_people()
        id_, label = self._id_column(), self._label_column()
        if id_ is None or label is None or id_ == label:
            names = f"{quoted(self._header.id or 'id')} and {quoted(self._header.label or 'label')}"
            found = listed(self._table.column_names) or "none"
            raise InputError(f"{self._url} needs a header with the columns {names}. It has {found}.")
        for name in (id_, label):
            if any(key.startswith(f"{name_key(name)} (column ") for key in self._names):
                raise InputError(f"{self._url} has several columns named {quoted(name)}. Keep one.")
        marks = {
            key.removeprefix(MARK_PREFIX): self._table[name].to_pylist() for key, name in self._marks.items()
        }
        taken = {id_, label}
        if "annotator" not in marks and (people := self._annotator_column()) and people not in taken:
            marks["annotator"] = self._table[people].to_pylist()
            taken.add(people)
        is_ours = self._is_sheet or self._is_export or name_key(id_) == ROW_NUMBERS
        ids, labels = self._table[id_].to_pylist(), self._labels(label).to_pylist()
        return LabelFile(self._url, ids, labels, marks, self._shown(taken), is_ours)

    def _labels(self, name: str) -> pa.Array:
        labels, plain = self._table[name].combine_chunks(), self._find("label")
        if plain not in (None, name) and "label" not in self._theirs:
            typed = self._table[plain].combine_chunks()
            for first, second in zip(labels.to_pylist(), typed.to_pylist(), strict=True):
                if len({label_key(first), label_key(second)} - {""}) > 1:
                    raise InputError(
                        f"{self._url} gives a row {quoted(first)} in column {quoted(name)} and "
                        f"{quoted(second)} in column {quoted(plain or '')}. Delete one of the columns."
                    )
            is_blank = pa.array([not label_key(label) for label in labels.to_pylist()], pa.bool_())
            labels = pc.if_else(pc.and_(is_blank, pc.not_equal(typed, "")), typed, labels)
        if self._is_sheet or not (verdicts := verdict_column(self._table.column_names, name)):
            return labels
        return pc.if_else(rejected(labels, self._table[verdicts].combine_chunks()), "", labels)

    def _rows_from_people(self) -> pa.Table:
        """A model that learnt from its own guesses would grow sure of its mistakes."""
        verdicts = []
        for column, (of_people, of_model) in _PROVENANCE.items():
            name = self._find(column)
            words = pc.utf8_lower(pc.utf8_trim_whitespace(self._table[name])) if name else None
            # With other words, it is the data's own column of that name.
            if words is not None and set(words.unique().to_pylist()) <= {*of_people, *of_model, ""}:
                verdicts.append(pc.is_in(words, pa.array(of_people)))
        remedy = "To vouch for rows yourself, put them in a file with only the columns id and label."
        if not verdicts:
            raise InputError(
                f"{self._url} holds a model's predictions, and has no status or source to show which labels "
                f"a person gave. Export it with `--with source`. {remedy}"
            )
        kept = self._table.filter(reduce(pc.or_, verdicts))
        if left_out := self._table.num_rows - kept.num_rows:
            warnings.warn(
                f"{self._url} is an export, so only the labels that it marks as given or audited are read: "
                f"{kept.num_rows:,}, and not the other {left_out:,}. {remedy}",
                DtmpmWarning,
                stacklevel=2,
            )
        return kept

    def _find(self, name: str | None) -> str | None:
        return None if name is None else self._names.get(name_key(name))

    def _data_column(self, name: str | None) -> str | None:
        if name is None or self._is_export:
            return None
        return self._find(name_in_sheet(name) if self._is_sheet else name)

    def _id_column(self) -> str | None:
        by_number = self._header.id is None and ROW_NUMBERS not in self._theirs
        return (
            self._data_column(self._header.id)
            or (self._find(ROW_NUMBERS) if by_number and "id" in self._theirs else None)
            or self._find("id")
            or (self._find(ROW_NUMBERS) if by_number else None)
        )

    def _annotator_column(self) -> str | None:
        """A column that the data has too describes the row, and not who answered."""
        found = (self._find(name) for name in _ANNOTATOR_COLUMNS if name_key(name) not in self._theirs)
        return next(filter(None, found), None)

    def _label_column(self) -> str | None:
        plain, named = self._find("label"), self._data_column(self._header.label)
        chosen = self._find(_CHOICES) if self._find("answer") else None
        return ((plain or named) if self._is_sheet else (named or plain)) or chosen

    def _shown(self, taken: set[str]) -> pa.Table:
        """A file that shares only a name or two with the data, such as `date`, does not show its rows."""
        found = {name: self._data_column(name) for name in self._header.inputs}
        shown = {name: self._table[own] for name, own in found.items() if own and own not in taken}
        others = self._table.num_columns - len(taken) - len(shown)
        are_most = len(shown) > others and 2 * len(shown) >= len(found)
        return pa.table(shown if self._is_sheet or are_most or len(shown) > 2 else {})


def holds_typed_labels(url: str, *, is_sheet: bool) -> bool:
    """Whether a file may hold labels that a person gave. An export holds none."""
    system, path = filesystem(url)
    start = system.cat_file(path, 0, _HEADER_BYTES).replace(b"\0", b"").lower()
    is_sheet |= MARK_PREFIX.encode() in start
    is_export = start.startswith(_EXPORT_HEADER) and MARK_PREFIX.encode() not in start
    if b"label" not in start or is_export or not url.lower().endswith(".csv"):
        return False
    try:
        table = read_as_text(find_files([url])[0], ["id", "label"], "latin-1")[0]
    except InputError:
        return True
    names = {name_key(name): name for name in table.column_names}
    if "label" not in names or not (is_sheet or "id" in names):
        return False
    return bool(pc.any(pc.not_equal(table[names["label"]], "")).as_py())
