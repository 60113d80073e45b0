"""What a refit takes over: the rows that were accepted, the risk that was spent, and the answers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtmpm.core.arrays import UNLABELED
from dtmpm.data.dataset import Dataset
from dtmpm.data.labels.classes import class_numbers
from dtmpm.errors import InputError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import standing_certificate
from dtmpm.labeling.ledger import RunLedger
from dtmpm.labeling.results import acceptance_of, seen_in
from dtmpm.runs.carry import CarriedBlock, Legacy, carry
from dtmpm.runs.export import Acceptance
from dtmpm.runs.rows import blocks_holding
from dtmpm.runs.run import Run, scores_only


@dataclass(frozen=True)
class Succession:
    """An `earlier` run, what its classes are called now, and the certificate that stands for it.

    Labels of `waiting` nights stay frozen. Rows that the new model gives a `recalled` class are open again.
    """

    earlier: Run
    names: Sequence[str]
    certificate: Certificate | None
    waiting: Sequence[int] = ()
    recalled: Sequence[str] = ()

    def __call__(self, run: Run, dataset: Dataset) -> dict[str, Any]:
        """Return the changes to the new run's manifest."""
        return self.hand_on(run, dataset, [])[0]

    def hand_on(
        self, run: Run, dataset: Dataset, answered: Sequence[int]
    ) -> tuple[dict[str, Any], dict[int, int]]:
        """Also return the new numbers of those of some increasing rows that are still there."""
        certificate = self.certificate if self.certificate and self.certificate.accepted else None
        blocks: list[CarriedBlock] = []
        if certificate or answered or self.waiting:
            seen = [row for row, _ in seen_in(self.earlier, certificate)] if certificate else []
            acceptance = acceptance_of(self.earlier, certificate) if certificate else Acceptance(0, False)
            rows = np.array(seen, np.int64), np.array(answered, np.int64)
            legacy = Legacy(scores_only(self.earlier.model), acceptance, *rows, self.waiting)
            numbers = (class_numbers(names, run.classes) for names in (self.names, self.recalled))
            with suppress(InputError):  # Other columns or other ids make other rows.
                blocks = carry(run, dataset, self.earlier, legacy, *numbers)
        changes = _with_certificate(run, certificate, blocks) if certificate else {}
        if certificate and self.recalled and "certificate" not in changes:  # The rest cannot bear the bound.
            return replace(self, recalled=()).hand_on(run, dataset, answered)
        if "certificate" in changes or (blocks and self.waiting and not certificate):
            counts = np.sum([block.note["counts"] for block in blocks], axis=0).tolist()
            notes = [note | each.note for note, each in zip(run.manifest["blocks"], blocks, strict=True)]
            changes |= {
                "blocks": notes,
                "waiting": list(self.waiting),
                "summary": run.summary | {"counts": counts},
            }
        return changes, {answered[place]: row for block in blocks for place, row in block.answers.items()}


def _with_certificate(run: Run, certificate: Certificate, blocks: Sequence[CarriedBlock]) -> dict[str, Any]:
    """The bound is a count, so it holds for the rows that are left as long as they are enough to bear it."""
    n_kept, summary = sum(block.n_certified for block in blocks), run.summary
    kept = replace(certificate.covering(n_kept, certificate.most_wrong), rows=summary["rows"])
    is_whole = n_kept >= certificate.accepted and summary["rows"] >= certificate.rows
    kept = kept if is_whole else kept.without_class_terms()
    if not is_whole and not (n_kept and kept.meets(kept.terms)):
        lost = (
            f"{certificate.accepted - n_kept:,} of the {certificate.accepted:,} accepted rows are gone or "
            "have changed, so the certificate does not cover the rest. This run needs a new audit."
        )
        return {"summary": {**summary, "warnings": [*summary["warnings"], lost]}} if n_kept else {}
    n_review = certificate.review + max(summary["rows"] - certificate.rows, 0)
    kept = replace(kept, review=n_review, accepted_share=n_kept / (n_kept + n_review))
    return {"certificate": kept.to_json()}


def inherit_plain(like: Run | None, neighbour: Run | None, run: Run, dataset: Dataset) -> dict[str, Any]:
    """Start a plain run's ledger from that of the run it is `like`.

    The last run of the same input and classes passes on its audits too, or refitting would renew the risk.
    """
    known = filter(None, (like, neighbour))
    related = [each for each in known if (class_numbers(each.classes, run.classes) != UNLABELED).any()]
    audits = {audit.code: audit for each in related for audit in RunLedger(each).audits()}
    ledger = RunLedger(run)
    for number, audit in enumerate(audits.values()):
        ledger.add_audit(audit, number)
    if like is None or like not in related:
        return {}
    before = RunLedger(like)
    said = before.answers()
    changes, moved = Succession(like, like.classes, standing_certificate(like, before)).hand_on(
        run, dataset, sorted(said)
    )
    # A label that this fit was given is newer than the ledger's.
    blocks = blocks_holding(run, np.array(sorted(moved.values()), np.int64))
    given = {row for block, at in blocks for row in (at[block.given()[at]] + block.start).tolist()}
    ledger.add_answers({row: said[old] for old, row in moved.items() if row not in given})
    return changes
