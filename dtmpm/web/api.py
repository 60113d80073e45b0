"""The page's requests. Each public method answers POST api/NAME, and its annotations say what it takes."""

import os
import time
from collections.abc import Sequence
from typing import Any, Literal

from dtmpm.errors import InputError
from dtmpm.labeling.project import signoff
from dtmpm.labeling.project.actions import Retraced
from dtmpm.labeling.project.answers import offer_disputes
from dtmpm.labeling.project.batch import kept_batch
from dtmpm.labeling.project.class_names import require_class
from dtmpm.labeling.project.desk import Desk, novel_rows
from dtmpm.labeling.project.folder import Workspace
from dtmpm.labeling.project.goal import project_terms
from dtmpm.labeling.project.guidance import describe_classes, descriptions
from dtmpm.labeling.project.search import Condition, search
from dtmpm.trust.risk import Terms
from dtmpm.web.background import Background
from dtmpm.web.messages import ExportName

Json = dict[str, Any]
Queue = Literal["label"]

_PAGE = 50
_SEARCH_SECONDS = 0.3
_SOURCE_CHECK_SECONDS = 3


class Api:
    def __init__(self, space: Workspace, background: Background, annotator: str = "") -> None:
        self._space, self._background, self._desk = space, background, Desk(space, annotator)
        self._notices: list[str] = []
        self._checked = -float("inf")

    def state(self, tab: str) -> Json:
        if time.monotonic() > self._checked + _SOURCE_CHECK_SECONDS:
            self._checked = time.monotonic()
            self._notices = [str(notice)] if (notice := self._space.source_notice()) else []
        return self._with_state(tab)

    def _with_state(self, tab: str, **more: Any) -> Json:
        head = self._space.log.head  # Read first: the page asks again whenever it grows.
        space, about, counts = self._space, self._space.about, self._space.log.counts()
        self._desk.hear(tab)
        self._background.nudge()
        job = self._background.job()  # Read first: once it has ended, what it made must show below.
        certificate = signoff.current_certificate(space)
        state = {
            "name": os.path.basename(space.folder),
            "rows": about["rows"],
            "columns": [{"name": name, "is_text": name in about["texts"]} for name in about["columns"]],
            "classes": [{"name": name, "count": count} for name, count in counts.items()],
            "labeled": sum(counts.values()),
            "skipped": space.log.n_skipped(),
            "disputed": space.log.n_disputed(),
            "descriptions": list(descriptions(space).items()),
            "annotator": self._desk.author(tab, "").annotator,
            "head": head,
            "notices": self._notices,
            "model": self._background.model(),
            "job": job,
            "audit": self._audit(),
            "certificate": certificate
            and [
                certificate.run,
                certificate.cut,
                certificate.audited,
                certificate.accepted,
                certificate.review,
            ],
            "terms": vars(project_terms(space)),
        }
        batch = kept_batch(space)
        state["plan"] = batch and batch.step_after(state["labeled"] + state["skipped"])
        return {"state": state, **more}

    def _audit(self) -> Json | None:
        if (audit := signoff.open_audit(self._space)) is None:
            return None
        return {
            "rows": len(audit.rows),
            "answered": len(audit.answers),
            "advice": audit.newest.draw.advice,
        }

    def _cards(self, rows: Sequence[int]) -> list[Json]:
        if any(row >= self._space.about["rows"] for row in rows):
            raise InputError("There is no such row.")
        known, entries = self._space.rows, self._space.log.current(rows)
        cards = []
        for row, id_, cells in zip(rows, known.ids(rows), known.cells(rows), strict=True):
            label, seen = (entries[row].label, entries[row].action) if row in entries else (None, 0)
            cards.append(
                {
                    "row": row,
                    "id": id_,
                    "cells": cells,
                    "label": label,
                    "seen": seen,
                    "is_tied": row in entries and entries[row].is_tied,
                    "is_doubtful": (row, label) in self._background.outlook.strong,
                }
            )
        return cards

    def _next(self, tab: str, queue: Queue | None) -> Json | None:
        turn = self._desk.next(tab, queue) if queue else None
        return {**self._cards([turn.row])[0], "origin": turn.origin} if turn else None

    def next(self, tab: str, queue: Queue) -> Json:
        self._desk.hear(tab)
        return {"row": self._next(tab, queue)}

    def row(self, tab: str, row: int) -> Json:
        return {"row": self._cards([row])[0]}

    def changed(self, tab: str, shown: list[tuple[int, int]]) -> Json:
        """Return those rows whose answer is no longer the one that was `seen`."""
        now = {row: entry.action for row, entry in self._space.log.current(row for row, _ in shown).items()}
        return {"rows": self._cards([row for row, seen in shown if now.get(row, 0) != seen])}

    def sign(self, tab: str, name: str) -> Json:
        self._desk.sign(tab, name)
        return self._with_state(tab)

    def label(
        self,
        tab: str,
        key: str,
        row: int,
        id: str,
        label: str | None,
        seen: int = 0,
        queue: Queue | None = None,
        is_new: bool = False,
    ) -> Json:
        self._cards([row])
        self._desk.answer(tab, key, row, id, label, seen=seen, is_new=is_new)
        return self._with_state(tab, row=self._cards([row])[0], next=self._next(tab, queue))

    def undo(self, tab: str, key: str, queue: Queue | None = None) -> Json:
        undone = self._told(self._desk.undo(tab, key))
        return self._with_state(tab, undone=undone, next=self._next(tab, queue))

    def redo(self, tab: str, key: str, queue: Queue | None = None) -> Json:
        redone = self._told(self._desk.redo(tab, key))
        return self._with_state(tab, redone=redone, next=self._next(tab, queue))

    def _told(self, action: Retraced | None) -> Json | None:
        if action is None:
            return None
        rows = [entry.row for entry in action.entries if entry.row >= 0]
        return {
            "kind": action.kind,
            "rows": len(rows),
            "row": self._cards(rows)[0] if len(rows) == 1 else None,
        }

    def guess(self, tab: str, row: int) -> Json:
        self._cards([row])
        audit = signoff.open_audit(self._space)
        if (audit and row in audit.rows) or self._desk.holds_audited(tab, row):
            return {"guesses": [], "reason": "This row is in the audit, so the guess stays hidden."}
        if self._background.outlook.progress is None:
            return {"guesses": [], "reason": "There is no model yet. It needs labels of two classes."}
        return {"guesses": self._background.guess(row)}

    def add_classes(self, tab: str, key: str, names: list[str]) -> Json:
        if not any(map(str.strip, names)):
            raise InputError("A class needs a name.")
        self._space.log.add_classes(filter(str.strip, names), self._desk.author(tab, key))
        return self._with_state(tab)

    def rename_class(self, tab: str, key: str, old: str, new: str, may_merge: bool = False) -> Json:
        self._desk.rename(tab, key, old, new, may_merge=may_merge)
        return self._with_state(tab)

    def describe_class(self, tab: str, key: str, name: str, text: str) -> Json:
        name = require_class(self._space.log.classes(), name)
        describe_classes(self._space, {name: text}, self._desk.author(tab, key))
        self._background.retry()
        return self._with_state(tab)

    def remove_class(self, tab: str, key: str, name: str) -> Json:
        self._space.log.remove_class(name, self._desk.author(tab, key))
        return self._with_state(tab)

    def search(
        self, tab: str, text: str, conditions: list[tuple[str, str, str]], start: int = 0, limit: int = _PAGE
    ) -> Json:
        """Look for a moment, and say where to go on."""
        deadline, limit = time.monotonic() + _SEARCH_SECONDS, min(max(limit, 1), _PAGE)
        rows: list[int] = []
        stop = self._space.about["rows"]
        for found, stop in search(
            self._space.dataset, text, [Condition(*each) for each in conditions], start
        ):
            rows += found[: limit + 1].tolist()
            if len(rows) > limit:
                rows, stop = rows[:limit], rows[limit]
                break
            if time.monotonic() > deadline:
                break
        return {"rows": self._cards(rows), "stop": stop}

    def review(
        self,
        tab: str,
        order: Literal["doubt", "time"],
        kind: Literal["labeled", "skipped", "disputed", "novel"] = "labeled",
        label: str | None = None,
        shown: list[int] | None = None,
        limit: int = _PAGE,
    ) -> Json:
        """Return the first rows that are not `shown`: a refit or an answer changes the order at any time."""
        space, listed, limit = self._space, set(shown or ()), min(limit, _PAGE)
        disputes = offer_disputes(space, len(listed) + limit) if kind == "disputed" else {}
        if kind in ("labeled", "skipped"):
            rows = self._answered(order, kind == "skipped", label)
        else:
            rows = novel_rows(space) if kind == "novel" else list(disputes)
        unlisted = space.log.n_disputed() - len(rows) if disputes else 0
        rows = [row for row in rows if row not in listed]
        cards = self._cards(rows[:limit])
        for card in cards if disputes else ():
            card["votes"] = disputes[card["row"]].answers
        return {"rows": cards, "left": len(rows) - len(cards) + unlisted}

    def _answered(self, order: str, skipped: bool, label: str | None) -> list[int]:
        doubts = self._background.outlook.doubts if order == "doubt" else {}
        ranks = {doubt: rank for rank, doubt in enumerate(doubts.items())}
        entries = [
            entry
            for entry in self._space.log.current().values()
            if (entry.label is None) == skipped and not entry.is_tied and label in (None, entry.label)
        ]
        entries.sort(key=lambda entry: (ranks.get((entry.row, entry.label or ""), len(ranks)), -entry.action))
        return [entry.row for entry in entries]

    def novel(self, tab: str, key: str) -> Json:
        self._background.start(key, "novel")
        return self._with_state(tab)

    def progress(self, tab: str) -> Json:
        return {"progress": self._background.outlook.progress}

    def refit(self, tab: str) -> Json:
        self._background.retry()
        return self._with_state(tab)

    def certificate(self, tab: str) -> Json:
        certificate = signoff.current_certificate(self._space)
        if certificate is None:
            return {"certificate": None}
        more = {"weakness": certificate.weakness(), "is_nightly": certificate.is_nightly}
        return {"certificate": certificate.to_json() | more}

    def waiting(self, tab: str) -> Json:
        """List the next rows of the plan."""
        rows = batch.unanswered(self._space) if (batch := kept_batch(self._space)) else []
        return {"rows": self._cards([row for row, _ in rows[:_PAGE]])}

    def terms(
        self,
        tab: str,
        key: str,
        max_error: float,
        confidence: float,
        scope: Literal["table", "accepted"],
        min_precision: list[tuple[str, float]],
        min_recall: list[tuple[str, float]],
    ) -> Json:
        terms = Terms(max_error, confidence, scope, dict(min_precision), dict(min_recall))
        self._background.start(key, "terms", terms)
        return self._with_state(tab)

    def audit(self, tab: str, key: str, size: int | None = None) -> Json:
        self._background.start(key, "audit", size)
        return self._with_state(tab)

    def set_aside(self, tab: str, key: str) -> Json:
        self._background.start(key, "set_aside")
        return self._with_state(tab)

    def more(self, tab: str, key: str) -> Json:
        self._background.start(key, "more")
        return self._with_state(tab)

    def certify(self, tab: str, key: str) -> Json:
        self._background.start(key, "certify")
        return self._with_state(tab)

    def fit(self, tab: str, key: str) -> Json:
        self._background.start(key, "fit")
        return self._with_state(tab)

    def export(
        self,
        tab: str,
        key: str,
        name: ExportName,
        extras: list[Literal["source", "probabilities", "columns"]],
    ) -> Json:
        self._background.start(key, "export", name, extras)
        return self._with_state(tab)
