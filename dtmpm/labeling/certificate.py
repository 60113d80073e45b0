"""A certificate: what audits have shown about a frozen set of rows, as a value, a file and plain words."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from dtmpm import files
from dtmpm.data.readers.spelling import quoted
from dtmpm.data.store.manifest import digest
from dtmpm.errors import DamagedDataError, InputError
from dtmpm.runs.archives import require_format
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Terms, percent

CERTIFICATE_FORMAT = "dtmpm-certificate"
CERTIFICATE_VERSION = 2

_WEAK_RECALL, _NAMED_CLASSES = 0.7, 3

ASSUMPTIONS = (
    "This assumes that the auditor is right. It holds for these rows only: new rows need their own audit."
)


@dataclass(frozen=True)
class Certificate:
    """All JSON values; docs/formats.md describes them. Shares are of the rows that came without a label."""

    run: str
    audits: list[str]
    max_error: float
    confidence: float
    rows: int
    given: int
    audited: int
    accepted: int
    review: int
    accepted_share: float
    accepted_error_bound: float | None
    least_probability: float | None
    blank: int
    unreached: int
    error: float
    error_interval: list[float]
    classes: list[dict[str, Any]]
    confusion: list[dict[str, Any]]
    curve: list[dict[str, Any]]
    advice: list[str]
    warnings: list[str]
    cut: str
    answers: list[list[Any]]
    carried: int = 0
    evidence: str = ""
    scope: str = "accepted"
    min_precision: dict[str, float] = field(default_factory=dict)
    min_recall: dict[str, float] = field(default_factory=dict)
    reviewed: int = 0
    oracles: list[str] = field(default_factory=list)
    standing: dict[str, Any] = field(default_factory=dict)
    lapsed: list[str] = field(default_factory=list)

    @property
    def terms(self) -> Terms:
        return Terms(self.max_error, self.confidence, self.scope, self.min_precision, self.min_recall)

    @property
    def is_nightly(self) -> bool:
        """Whether nights have passed since any audit that `error`, `classes` and `curve` describe."""
        return bool(self.standing) and self.carried == self.accepted

    def to_json(self) -> dict[str, Any]:
        content = dict(vars(self))
        header = {"format": CERTIFICATE_FORMAT, "version": CERTIFICATE_VERSION}
        return {**header, "statement": self.statement(), **content, "checksum": digest(content)}

    @classmethod
    def from_json(cls, saved: Any, name: str = "The certificate") -> "Certificate":
        require_format(name, saved, CERTIFICATE_FORMAT, CERTIFICATE_VERSION)
        content = {each.name: saved[each.name] for each in fields(cls) if each.name in saved}
        if digest(content) != saved.get("checksum"):
            raise DamagedDataError(f"{name} has been altered. Certify the run again.")
        return cls(**content)

    def statement(self) -> list[str]:
        """Return what may be said, the guarantee first."""
        sure, limit = percent(self.confidence), percent(self.max_error)
        if self.accepted and self.terms.is_table:
            once = f", once the {self.review:,} for review are answered" if self.review else ""
            guarantee = (
                f"With {sure} confidence, at most {limit} of all {self.rows:,} rows are wrong{once}. "
                f"{self.accepted:,} of them have the model's label."
            )
        elif self.accepted:
            rest = f"The other {self.review:,} need review." if self.review else "None needs review."
            guarantee = (
                f"With {sure} confidence, at most {limit} of the {self.accepted:,} accepted rows are wrong. "
                f"They are {np.floor(1000 * self.accepted_share) / 1000:.1%} of the rows that no person "
                f"has labelled. {rest}"
            )
        elif self.review and not self.audits:
            guarantee = (
                f"No rows are accepted, as there has been no audit. {self.review:,} rows have no answer."
            )
        elif self.review:
            guarantee = (
                f"No rows are accepted: the audit cannot show with {sure} confidence that any set of the "
                f"most confident rows is at most {limit} wrong. {self.review:,} rows need review."
            )
        else:
            guarantee = f"Every row has been {'answered' if self.oracles else 'labelled by a person'}."
        among = "" if self.terms.is_table else " among the accepted rows"
        for measure, least in self._floors().items() if self.accepted else ():
            guarantee += f" The {measure}{among} is at least {percent(least)}."
        for measure in self.lapsed:
            guarantee += f" The {measure} is no longer guaranteed, as the accepted rows have changed."
        asked = f" The answers are those of {', '.join(self.oracles)}, so it measures agreement with that."
        found = self._nights() if self.is_nightly else self._error() + self._weakest_class()
        if self.is_nightly:
            asked = f" The first audit's answers are those of {', '.join(self.oracles)}."
        return [guarantee, found, ASSUMPTIONS + asked * bool(self.oracles)]

    def _error(self) -> str:
        if not self.curve:
            return "The model's error has not been measured."
        low, high = np.floor(1000 * self.error_interval[0]), np.ceil(1000 * self.error_interval[1])
        among = f"all {self.rows - self.given:,} predicted labels"
        if self.carried:
            among = f"the {self.rows - self.given - self.carried:,} labels that no earlier audit had accepted"
        blanks = f" and {self.blank:,} left blank or passed over, which this figure counts as wrong"
        return (
            f"Of {among}, about {self.error:.1%} are wrong "
            f"({percent(self.confidence)} interval: {low / 1000:.1%} to {high / 1000:.1%}), "
            f"going by {self.audited:,} audited rows{blanks * bool(self.blank and self.evidence)}."
        )

    def _floors(self) -> dict[str, float]:
        kinds = {"precision": self.min_precision, "recall": self.min_recall}
        return {f"{kind} of {quoted(name)}": kinds[kind][name] for kind in kinds for name in kinds[kind]}

    def _nights(self) -> str:
        accepted, most, recent = (self.standing[name] for name in ("accepted", "most_wrong", "recent"))
        said = "New rows wait for review until a few nights' audits cover them."
        if accepted:
            said = (
                f"Nightly audits accepted {accepted:,} rows, of which at most {most:,} "
                "are wrong. That holds for all the nights together, and not for each one."
            )
        if recent:
            low, high = np.floor(1000 * recent["interval"][0]), np.ceil(1000 * recent["interval"][1])
            nights = f"{recent['nights']} nights" if recent["nights"] > 1 else "night"
            said += (
                f" In the last {nights}, {recent['wrong']:,} of {recent['audited']:,} audited rows were "
                f"wrong ({percent(self.confidence)} interval: {low / 1000:.1%} to {high / 1000:.1%})."
            )
        return said

    def _weakest_class(self) -> str:
        """Version 1, which has no `evidence`, goes on saying what it said."""
        met = [entry for entry in self.classes if entry["recall"] is not None and self.evidence]
        if not met:
            return ""
        weakest = min(met, key=lambda entry: entry["recall"])
        low, high = weakest["recall_interval"]
        return (
            f" The weakest class is {quoted(weakest['name'])}: the model finds about "
            f"{weakest['recall']:.0%} of its rows ({low:.0%} to {high:.0%})."
        )

    def weakness(self) -> str:
        """Name the classes that the model largely misses, which a limit on all the rows can hide."""
        met = [entry for entry in self.classes if entry["recall"] is not None]
        weak = [each for each in met if each["recall"] < _WEAK_RECALL and each["name"] not in self.min_recall]
        if not weak or not self.accepted or self.is_nightly:
            return ""
        weak.sort(key=lambda entry: entry["recall_interval"][1])
        named = ", ".join(f"{each['recall']:.0%} of {quoted(each['name'])}" for each in weak[:_NAMED_CLASSES])
        rest = f", and is weak on {len(weak) - _NAMED_CLASSES:,} more" * (len(weak) > _NAMED_CLASSES)
        return (
            f"Going by the audit, the model finds {named}{rest}. The limit is on all classes together: "
            "to guarantee one, ask for its recall."
        )

    @property
    def most_wrong(self) -> int:
        """The bound on the wrong rows among the accepted ones, as a count. It holds for any part of them."""
        return round((self.accepted_error_bound or 0) * self.accepted)

    def meets(self, terms: Terms) -> bool:
        """Terms for a class rest on counts that are not kept, so they need a new audit."""
        allowance = terms.max_error * (self.rows if terms.is_table else self.accepted)
        return self.confidence >= terms.confidence and self.most_wrong <= allowance and not terms.has_classes

    def covering(self, accepted: int, most_wrong: int) -> "Certificate":
        return replace(self, accepted=accepted, accepted_error_bound=most_wrong / max(accepted, 1))

    def without_class_terms(self) -> "Certificate":
        """They hold only for the very rows that were audited for them. The statement says that they ended."""
        return replace(self, min_precision={}, min_recall={}, lapsed=[*self.lapsed, *self._floors()])

    def renamed(self, names: Mapping[str, str]) -> "Certificate":
        """What was shown of a class says nothing of its union with another."""

        def now(name: str) -> str:
            return names.get(name, name)

        def kept(floors: dict[str, float]) -> dict[str, float]:
            return {
                now(name): least
                for name, least in floors.items()
                if list(names.values()).count(now(name)) < 2
            }

        return replace(
            self,
            min_precision=kept(self.min_precision),
            min_recall=kept(self.min_recall),
            classes=[entry | {"name": now(entry["name"])} for entry in self.classes],
            confusion=[
                pair | {end: now(pair[end]) for end in ("predicted", "true")} for pair in self.confusion
            ],
            answers=[[row, label and now(label)] for row, label in self.answers],
        )

    def require_for(self, run: Run, name: str = "The certificate") -> None:
        carried = carried_certificate(run)
        if self.run != run.fingerprint and not (
            carried and (carried.run, carried.cut) == (self.run, self.cut)
        ):
            raise InputError(
                f"{name} is for another run than {run.url}. To keep a certificate, refit with --like."
            )


def carried_certificate(run: Run) -> Certificate | None:
    """Return the certificate of an earlier run whose accepted rows this one has kept, with their labels."""
    return Certificate.from_json(saved) if (saved := run.manifest.get("certificate")) else None


def write_certificate(url: str, certificate: Certificate) -> None:
    files.write_json(url, certificate.to_json(), durable=True)


def read_certificate(url: str, run: Run) -> Certificate:
    try:
        saved = files.read_json(url)
    except FileNotFoundError:
        raise InputError(f"{url} does not exist. Give the --out of a `dtmpm certify`.") from None
    except (ValueError, IsADirectoryError, RecursionError):
        raise InputError(f"{url} is not a certificate. Give the --out of a `dtmpm certify`.") from None
    certificate = Certificate.from_json(saved, url)
    certificate.require_for(run, url)
    return certificate


def find_certificate(run: Run) -> str | None:
    """Return the latest certificate of a run that lies beside it or in the working folder."""
    folders = {Path.cwd(), *([Path(run.url).parent] if files.is_local(run.url) else [])}
    found = []
    for path in (path for folder in folders for path in folder.glob("*.json")):
        with suppress(OSError, InputError, DamagedDataError):
            if path.is_file():
                with path.open("rb") as file:
                    is_ours = CERTIFICATE_FORMAT.encode() in file.read(100)
                if is_ours and read_certificate(str(path), run):
                    found.append(str(path))
    return max(found, key=os.path.getmtime, default=None)
