"""A project's ledger: the log of labels, and the audits and certificates in the same SQLite file."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from dtmpm.data.labels.votes import Vote
from dtmpm.errors import JobError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.ledger import AUDIT_ENTRY, CERTIFICATE_ENTRY, Audit, Said, now
from dtmpm.labeling.nights import NIGHT_ENTRY, VERDICT_ENTRY, Night, Verdict
from dtmpm.labeling.project.database import Database
from dtmpm.labeling.project.log import LabelLog
from dtmpm.runs.run import Run
from dtmpm.trust.risk import Look


class ProjectLedger:
    def __init__(self, database: Database) -> None:
        self._db, self._log = database, LabelLog(database)
        self._parsed: dict[int, Any] = {}

    def audits(self) -> list[Audit]:
        return [self._named_now(*entry) for entry in self._entries(AUDIT_ENTRY, Audit.from_json)]

    def _named_now(self, audit: Audit, action: int) -> Audit:
        then = audit.terms.classes
        if not then or (names := self._log.renamed(then, since=action) or then) == then:
            return audit
        return replace(audit, terms=audit.terms.renamed(dict(zip(then, names, strict=True))))

    def add_audit(self, audit: Audit, number: int) -> None:
        with self._db.transaction():
            if number != len(self.audits()):
                raise JobError("Another audit has just been drawn. Try again.")
            self._add(AUDIT_ENTRY, audit.to_json())

    def spent(self) -> list[list[Look]]:
        series = {night.series: [Look(0, night.share)] for night in self.nights() if night.n_rows}
        return [*(audit.draw.looks for audit in self.audits()), *series.values()]

    def nights(self) -> list[Night]:
        return [night for night, _ in self._entries(NIGHT_ENTRY, Night.from_json)]

    def add_night(self, night: Night) -> None:
        self._add(NIGHT_ENTRY, night._asdict())

    def verdicts(self) -> list[Verdict]:
        """Return each judged night's newest, in the order of the nights."""
        entries = self._entries(VERDICT_ENTRY, lambda saved: Verdict(**saved))
        return list({verdict.night: verdict for verdict, _ in entries}.values())

    def add_verdict(self, verdict: Verdict) -> None:
        self._add(VERDICT_ENTRY, verdict._asdict())

    def certificates(self, run: Run) -> list[Certificate]:
        """One that took two classes for one no longer holds once they are apart again."""
        found = []
        for certificate, action in self._entries(CERTIFICATE_ENTRY, Certificate.from_json):
            if certificate.run == run.fingerprint:
                then = [entry["name"] for entry in certificate.classes]
                if names := self._log.renamed(then, since=action):
                    found.append(
                        certificate
                        if names == then
                        else certificate.renamed(dict(zip(then, names, strict=True)))
                    )
        return found

    def add_certificate(self, certificate: Certificate) -> None:
        self._add(CERTIFICATE_ENTRY, certificate.to_json())

    def answers(self, rows: Iterable[int] | None = None) -> dict[int, Said]:
        said = {
            row: Said(entry.label, entry.origin, entry.author, entry.is_tied)
            for row, entry in self._log.current(rows).items()
        }
        return said if rows is not None else dict.fromkeys(self._log.touched(), Said(None, "")) | said

    def votes(self, rows: Iterable[int] | None = None) -> dict[int, list[Vote]]:
        return self._log.votes(rows)

    def class_names(self, run: Run) -> list[str] | None:
        action = self._db.value("SELECT action FROM runs WHERE folder = ?", run.url.rpartition("/")[2])
        return self._log.renamed(run.classes, since=action)

    def _entries(self, kind: str, parse: Callable[[Any], Any]) -> list[tuple[Any, int]]:
        """Return each with the log's head when it was made. An entry never changes, so it is parsed once."""
        found = self._db.query("SELECT entry, action FROM evidence WHERE kind = ? ORDER BY entry", kind)
        for entry, _ in found:
            if entry not in self._parsed:
                content = self._db.value("SELECT content FROM evidence WHERE entry = ?", entry)
                self._parsed[entry] = parse(json.loads(content))
        return [(self._parsed[entry], action) for entry, action in found]

    def _add(self, kind: str, content: Any) -> None:
        self._db.query(
            "INSERT INTO evidence VALUES (NULL, ?, ?, ?, ?)", now(), kind, self._log.head, json.dumps(content)
        )
