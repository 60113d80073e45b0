"""The columns of a table and their roles, and how another table's columns correspond to them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dtmpm.data.readers.options import TableOptions
from dtmpm.data.readers.spelling import name_key, quoted
from dtmpm.errors import InputError

MAX_COLUMNS = 100_000
# The names under which pandas and Dask save an index that had none.
SAVED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)?")


@dataclass(frozen=True)
class Header:
    """`named` says that the names came from the file. `names` covers every column, in order."""

    names: tuple[str, ...]
    named: bool = True
    label: str | None = None
    id: str | None = None
    dropped: tuple[str, ...] = ()

    @classmethod
    def of(cls, cells: Sequence[str], where: str, *, named: bool = True) -> "Header":
        """Give each column a name of its own. An empty cell is named after its position."""
        if len(cells) > MAX_COLUMNS:
            raise InputError(
                f"{where} has {len(cells):,} columns; the limit is {MAX_COLUMNS:,}. "
                "Save data this wide in svmlight format."
            )
        names: dict[str, str] = {}
        for number, cell in enumerate(cells, 1):
            name = " ".join(cell.split()) or f"column {number}"
            while name_key(name) in names:
                name = f"{name} (column {number})"
            names[name_key(name)] = name
        return cls(tuple(names.values()), named)

    @property
    def inputs(self) -> list[str]:
        """The columns that may become features."""
        excluded = {self.label, self.id, *self.dropped}
        return [name for name in self.names if name not in excluded]

    def find(self, column: str, flag: str, where: str) -> str:
        """Return the name of the column that a flag gives by name or by number."""
        key = name_key(column)
        if column in self.names:
            found = column
        elif same := [name for name in self.names if name_key(name) == key]:
            found = same[0]
        elif re.fullmatch(r"-?\d{1,9}", key) and 1 <= abs(int(key)) <= len(self.names):
            return self.names[int(key) - (int(key) > 0)]
        else:
            columns = f"its columns are {listed(self.names)}" if self.named else "it seems to have no header"
            raise InputError(
                f"{flag} {quoted(column)} is not a column of {where}: {columns}. "
                f"Give a name from the header, or a number from 1 to {len(self.names)}."
            )
        if any(name_key(name).startswith(f"{key} (column ") for name in self.names):
            raise InputError(f"{where} has several columns named {quoted(column)}. Give {flag} a number.")
        return found

    def with_roles(self, options: TableOptions, where: str) -> "Header":
        label = None if options.label is None else self.find(options.label, "--label", where)
        id_ = None if options.id is None else self.find(options.id, "--id", where)
        dropped = tuple(self.find(column, "--drop", where) for column in options.drop)
        if label is not None and (label == id_ or label in dropped):
            raise InputError(
                f"Column {quoted(label)} is the --label, so it cannot be given to --id or --drop."
            )
        return Header(self.names, self.named, label, id_, dropped)

    def positions_in(self, other: "Header", needed: Collection[str], where: str) -> dict[str, int]:
        """Return where another table keeps each of these columns: by name, or else by position."""
        theirs = {name_key(name): position for position, name in enumerate(other.names)}
        positions = {name: theirs[key] for name in self.names if (key := name_key(name)) in theirs}
        absent = [name for name in needed if name not in positions]
        if self.named and other.named:
            self._require_same_twins(other, needed, where)
        if other.named and not absent:
            return positions
        if self.named and other.named:
            raise InputError(
                f"{where} lacks the column{'s' * (len(absent) > 1)} {listed(absent)}. "
                f"Its columns are {listed(other.names)}."
            )
        unlabeled = [name for name in self.names if name != self.label]
        spare = {other.label, other.id, *other.dropped}
        inputs = [position for position, name in enumerate(other.names) if name not in spare]
        if spare != {None} and len(inputs) == len(self.inputs):
            return dict(zip(self.inputs, inputs, strict=True))
        for names in (self.names, unlabeled, self.inputs):
            if len(names) == len(other.names):
                return {name: position for position, name in enumerate(names)}
        raise InputError(
            f"{where} has {len(other.names)} columns where {len(self.names)} are expected. Without a header "
            "on both sides, columns are matched by position: give the same ones in the same order."
        )

    def _require_same_twins(self, other: "Header", needed: Collection[str], where: str) -> None:
        """Columns that share a name are told apart only by their places, so those must not change."""
        keys = set(map(name_key, needed))
        for name in set(other.names).difference(self.names):
            if (twin := re.fullmatch(r"(.*) \(column \d+\)", name)) and name_key(twin[1]) in keys:
                raise InputError(
                    f"{where} has several columns named {quoted(twin[1])}. Rename or remove one."
                )


def listed(names: Sequence[str], limit: int = 12) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + more
