"""The ledger: what people said, the audits that were drawn, and the certificates. Nothing leaves it.

A project keeps its ledger in SQLite. A plain run, which may be on S3, keeps one as small immutable files.
"""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol

import numpy as np

from dtmpm import files
from dtmpm.data.labels.votes import Vote, Votes, poll
from dtmpm.errors import DamagedDataError, JobError
from dtmpm.labeling.certificate import Certificate
from dtmpm.runs.run import Run
from dtmpm.trust.draws import Draw
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import Look, Terms

AUDIT_ENTRY, CERTIFICATE_ENTRY, _ANSWERS_ENTRY = "audit", "certificate", "answers"
_VOTES_ENTRY = "votes"
ORACLE = "oracle "  # It begins the name of an author that is a function or a program.


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Said(NamedTuple):
    """A row's current answer. It has no `label` if it was skipped or taken back, or is tied."""

    label: str | None
    origin: str
    author: str = ""
    is_tied: bool = False


class Dispute(NamedTuple):
    """Who said what of a tied row, in words, and the origin that its label will have."""

    answers: str
    origin: str


@dataclass(frozen=True, eq=False)
class Audit:
    """`code` names it in a sheet, and `run` is a fingerprint. `seed` is None unless one was chosen.

    One that `reopens` is drawn from the rows that were accepted before too, as its terms are stricter.
    """

    code: str
    run: str
    size: int
    seed: int | None
    terms: Terms
    reopens: bool
    draw: Draw

    @property
    def rows(self) -> list[int]:
        return self.draw.rows.row_numbers.tolist()

    def to_json(self) -> dict[str, Any]:
        rows = {name: values.tolist() for name, values in self.draw.rows._asdict().items()}
        draw = {
            name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in self.draw._asdict().items()
        }
        return {**vars(self), "terms": asdict(self.terms), "draw": {**draw, "rows": rows}}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Audit":
        rows, draw = saved["draw"]["rows"], dict(saved["draw"])
        draw |= {name: np.array(draw[name]) for name in ("is_uniform", "population", "by_band", "by_class")}
        doubts = np.array(rows["doubts"], np.float32)
        draw["rows"] = Ranked(np.array(rows["row_numbers"]), np.array(rows["labels"]), doubts)
        draw["looks"] = [Look(*look) for look in draw["looks"]]
        return cls(**{**saved, "terms": Terms(**saved["terms"]), "draw": Draw(**draw)})


class Ledger(Protocol):
    def audits(self) -> list[Audit]:
        """Return every audit, of earlier runs too, in the order in which they were drawn."""

    def add_audit(self, audit: Audit, number: int) -> None:
        """`number` counts the audits before it. If another has come since, it is refused."""

    def spent(self) -> list[list[Look]]:
        """Return the shares of the risk that audits have taken, nightly ones too."""

    def certificates(self, run: Run) -> list[Certificate]:
        """Return those of a run, the oldest first, with the classes as they are named now."""

    def add_certificate(self, certificate: Certificate) -> None: ...

    def answers(self, rows: Iterable[int] | None = None) -> dict[int, Said]:
        """Return what stands for each row, of all or of some, that anyone has answered."""

    def votes(self, rows: Iterable[int] | None = None) -> dict[int, list[Vote]]:
        """Return every answer to those rows, of all or of some, that a named person has answered."""

    def class_names(self, run: Run) -> list[str] | None:
        """Return what a run's classes are called now, or None if one of them has been split."""


class RunLedger:
    """Entries are numbered within their kind, and none is ever written twice."""

    def __init__(self, run: Run) -> None:
        self._folder = files.join(run.folder, "ledger")

    def audits(self) -> list[Audit]:
        return list(map(Audit.from_json, self._read(AUDIT_ENTRY)))

    def add_audit(self, audit: Audit, number: int) -> None:
        self._add(AUDIT_ENTRY, audit.to_json(), number)

    def spent(self) -> list[list[Look]]:
        return [audit.draw.looks for audit in self.audits()]

    def certificates(self, run: Run) -> list[Certificate]:
        return list(map(Certificate.from_json, self._read(CERTIFICATE_ENTRY)))

    def add_certificate(self, certificate: Certificate) -> None:
        self._add(CERTIFICATE_ENTRY, certificate.to_json())

    def answers(self, rows: Iterable[int] | None = None) -> dict[int, Said]:
        found = {row: Said(*said) for entry in self._read(_ANSWERS_ENTRY) for row, *said in entry}
        return found if rows is None else {row: found[row] for row in rows if row in found}

    def add_answers(self, answers: Mapping[int, Said]) -> None:
        known = self.answers()
        if new := [[row, *said] for row, said in answers.items() if known.get(row) != said]:
            self._add(_ANSWERS_ENTRY, new)

    def votes(self, rows: Iterable[int] | None = None) -> dict[int, list[Vote]]:
        found: dict[int, list[Vote]] = {}
        for row, *vote in (each for entry in self._read(_VOTES_ENTRY) for each in entry):
            found.setdefault(row, []).append(Vote(*vote))
        return found if rows is None else {row: found[row] for row in rows if row in found}

    def add_votes(self, votes: Votes, origin: str) -> None:
        """A row that named people have answered keeps its origin."""
        earlier, known = self.votes(), self.answers()
        if new := [
            [row, *vote]
            for row, cast in votes.items()
            for vote in cast
            if row in earlier or any(each.annotator for each in cast)
        ]:
            self._add(_VOTES_ENTRY, new)
        polls = {row: poll([*earlier.get(row, ()), *cast]) for row, cast in votes.items()}
        origins = {row: known[row].origin for row in earlier.keys() & known.keys()}
        self.add_answers(
            {row: Said(each.label, origins.get(row, origin), "", each.is_tied) for row, each in polls.items()}
        )

    def class_names(self, run: Run) -> list[str]:
        return list(run.classes)

    def _count(self, kind: str) -> int:
        names = [name for name in files.names_in(self._folder) if name.startswith(f"{kind}-")]
        return max((int(name.removesuffix(".json").rpartition("-")[2]) for name in names), default=0)

    def _url(self, kind: str, number: int) -> str:
        return files.join(self._folder, f"{kind}-{number + 1}.json")

    def _read(self, kind: str) -> list[Any]:
        try:
            return [files.read_json(self._url(kind, number))[kind] for number in range(self._count(kind))]
        except (FileNotFoundError, ValueError, KeyError) as error:
            raise DamagedDataError(f"An entry in {self._folder} is missing, truncated or altered.") from error

    def _add(self, kind: str, content: Any, number: int | None = None) -> None:
        try:
            url = self._url(kind, self._count(kind) if number is None else number)
            files.create_json(url, {"time": now(), kind: content})
        except FileExistsError:
            raise JobError(f"Another job has just written to {self._folder}. Try again.") from None
