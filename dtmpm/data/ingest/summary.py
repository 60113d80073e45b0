"""What `ingest` tells the user: how each file and column was understood, and what was left out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dtmpm.data.embedding.job import Embedded
from dtmpm.data.encoding import CATEGORY, EMPTY, GROUP, NUMBER, TEXT, UNIQUE, VECTOR, Column, Encoding
from dtmpm.data.ingest.writing import Findings
from dtmpm.data.readers.columns import WORDS
from dtmpm.data.readers.delimited import TITLE_LINES
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted, spell_number
from dtmpm.data.readers.tally import Tally
from dtmpm.data.store.tables import Store
from dtmpm.errors import DtmpmWarning, Remedy

_LISTED_COLUMNS = 60
_LISTED_FILES = 10
_DATE_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass(frozen=True)
class IngestSummary:
    """`files` holds the url, format and rows of each file. The counts by column cover the new rows.

    `notes` say how the input was read, and `outcome` what became of rows that the store already had.
    """

    store: Store
    files: list[dict[str, Any]]
    findings: Findings = field(default_factory=Findings)
    notes: list[str] = field(default_factory=list)
    embedded: Embedded = field(default_factory=Embedded)
    label_doubts: list[DtmpmWarning] = field(default_factory=list)
    n_replaced: int = 0
    outcome: list[str] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {
            **self.store.describe(),
            "added": sum(file["rows"] for file in self.files) - self.n_replaced,
            "replaced": self.n_replaced,
            "files": self.files,
            "columns": self._columns(),
            "skipped": dict(+self.findings.skipped),
            "notes": self.notes + self.outcome + self._embedding_notes() + self._remarks(),
            **({"embedded": self.embedded._asdict()} if self.store.encoding.embedding else {}),
        }

    def __str__(self) -> str:
        facts = self.as_dict()
        lines = [f"{file['url']}: {file['rows']:,} rows ({file['format']})" for file in self.files]
        if len(lines) > _LISTED_FILES:
            lines[_LISTED_FILES:] = [f"and {len(lines) - _LISTED_FILES:,} more files"]
        lines += _column_lines(facts["columns"])
        lines += _skipped_lines(facts["skipped"])
        classes = [f"{quoted(name)} {count:,}" for name, count in self.store.class_counts.items()]
        labeled = f" ({', '.join(classes[:20])}{', ...' * (len(classes) > 20)})" if classes else ""
        added = f", {facts['added']:,} of them new" if facts["added"] != facts["rows"] else ""
        added += f" and {self.n_replaced:,} replaced" * bool(self.n_replaced)
        total = (
            f"{facts['rows']:,} rows{added}, {facts['features']:,} features, {facts['labeled']:,} labelled"
        )
        return "\n".join([*lines, *facts["notes"], f"{self.store.url}: {total}{labeled}"])

    def caveats(self, *, learning: bool) -> list[DtmpmWarning]:
        """What a command that reads tables on its way must not keep quiet about."""
        skipped = {why: n for why, n in self.findings.skipped.items() if n and why != "blank"}
        titled = [
            f"{file['url']} was read as: {file['format']}."
            for file in self.files
            if TITLE_LINES in file["format"]
        ]
        caveats = [*map(DtmpmWarning, titled + _skipped_lines(skipped) + self.notes)]
        return caveats + left_out(self.store.encoding) + self._doubts() if learning else caveats

    def _columns(self) -> list[dict[str, Any]]:
        header = self.store.encoding.header
        if header is None or not self.findings.segments:
            return []
        roles = {header.id: "id", header.label: "label"}
        columns = {column.name: column for column in self.store.encoding.columns}
        return [
            _described(columns[name], self.findings.tallies.get(name, Tally()))
            if name in columns
            else {
                "name": name,
                "kind": roles.get(name, "dropped"),
                "features": 0,
                "missing": 0,
                "details": "",
            }
            for name in header.names
        ]

    def _embedding_notes(self) -> list[str]:
        if not (model := self.store.encoding.embedding) or not self.files:
            return []
        if not self.embedded.rows:
            return [f"A fit will embed the rows that it needs with {model.name}."]
        return [f"Embedded {self.embedded.new_texts:,} new, distinct texts with {model.name}."]

    def _remarks(self) -> list[str]:
        no_labels = "No row has a label. Name their column with --label, or give fit a --labels file."
        return [*map(str, self._doubts())] + [no_labels] * (not self.store.classes)

    def _doubts(self) -> list[DtmpmWarning]:
        doubts = self.label_doubts + row_counters(self.findings.tallies)
        doubts += [
            DtmpmWarning(f"Column {quoted(name)} mixes currencies, unconverted: {listed(sorted(found))}.")
            for name, tally in self.findings.tallies.items()
            if len(found := tally.currencies) > 1
        ]
        if repeats := self.findings.repeated_ids:
            doubts.append(
                DtmpmWarning(
                    f"At least {repeats:,} rows repeat an id. A label can name it only if its rows are equal."
                )
            )
        return doubts


def left_out(encoding: Encoding) -> list[DtmpmWarning]:
    unique = [column.name for column in encoding.columns if column.kind == UNIQUE]
    remedies = Remedy("id", when="for an id"), Remedy("text", when="for prose")
    problem = f"Left out, as nearly every row differs: {listed(unique)}."
    return [DtmpmWarning(problem, *remedies)] if unique else []


def row_counters(tallies: Mapping[str, Tally]) -> list[DtmpmWarning]:
    return [
        DtmpmWarning(
            f"Column {quoted(name)} only counts the rows. If it is an id,",
            Remedy("id", name),
            Remedy("drop", name),
        )
        for name, tally in tallies.items()
        if tally.counts_rows and tally.numbers == tally.rows >= 10 and WORDS not in tally.readings
    ]


def _skipped_lines(skipped: dict[str, int]) -> list[str]:
    counts = ", ".join(f"{count:,} {why}" for why, count in skipped.items())
    return [f"Lines skipped: {counts}"] if skipped else []


def _described(column: Column, tally: Tally) -> dict[str, Any]:
    details = []
    if column.kind == CATEGORY:
        details.append(f"{len(column.categories):,} indicators")
        known = column.indicators(list(tally.spellings)) >= 0
        rare = tally.present - sum(n for n, k in zip(tally.spellings.values(), known, strict=True) if k)
        if column.buckets:
            details.append(f"all values hashed into {column.buckets:,} features")
        elif rare:
            details.append(f"{rare:,} values that occur once set none")
    elif column.kind == TEXT:
        details.append(f"words hashed into {column.buckets:,} features")
        details += [f"embedded as {column.dimensions:,} numbers"] * column.is_embedded
    elif column.kind == VECTOR:
        details.append(f"{column.dimensions:,} numbers")
    elif column.kind == UNIQUE:
        details.append("left out: nearly every row differs (see --text and --categorical)")
    elif column.kind == GROUP:
        details.append("no feature: its rows are held out together")
    elif column.kind == EMPTY:
        details.append("left out: it has no values")
    if column.cycles:
        details.append(f"time of {' and '.join(column.cycles)}")
    if column.date_order:
        details.append(_DATE_ORDERS[column.date_order])
    if column.offset:
        details.append(f"less {spell_number(column.offset)}")
    if tally.missing and column.width:
        details.append(f"{tally.missing:,} missing" + ", imputed with the mean" * column.is_numeric)
    counts = {"features": column.width, "missing": tally.missing}
    return {"name": column.name, "kind": column.kind, **counts, "details": "; ".join(details)}


def _column_lines(columns: list[dict[str, Any]]) -> list[str]:
    """A wide table lists only the columns that are not plain numbers, and sums up the rest."""
    shown = columns
    if len(columns) > _LISTED_COLUMNS:
        shown = [column for column in columns if column["kind"] != NUMBER or column["details"]]
        shown = sorted(shown, key=lambda column: column["features"] > 0)[:_LISTED_COLUMNS]
    names = [quoted(column["name"], 40)[1:-1] for column in shown]
    width = max(map(len, names), default=0)
    lines = [
        f"  {name:<{width}}  {c['kind']:<8}  {c['details']}".rstrip()
        for name, c in zip(names, shown, strict=True)
    ]
    if rest := Counter(c["kind"] for c in columns) - Counter(c["kind"] for c in shown):
        missing = sum(c["missing"] for c in columns) - sum(c["missing"] for c in shown)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
        lines.append(f"  other columns: {kinds}; {missing:,} values missing")
    return lines
