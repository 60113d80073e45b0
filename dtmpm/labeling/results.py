"""What an export adds to a run: the ledger's answers and class names, and a certificate's statuses."""

import numpy as np

from dtmpm.core.arrays import UNLABELED
from dtmpm.core.origins import AUDIT, ORIGINS
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import numbered
from dtmpm.labeling.ledger import Ledger, Said
from dtmpm.runs.copies import CopiedAnswers
from dtmpm.runs.export import Acceptance, Amendments
from dtmpm.runs.rows import blocks_holding
from dtmpm.runs.run import Run


def amendments_of(run: Run, ledger: Ledger, certificate: Certificate | None = None) -> Amendments:
    """The answers since the fit reach their rows' copies too. Earlier ones were the model's to learn."""
    own = own_amendments(run, ledger, certificate)
    fitted = [block.given_labels()[at] for block, at in blocks_holding(run, own.row_numbers)]
    is_new = (own.labels != UNLABELED) & (own.labels != np.concatenate([own.labels[:0], *fitted]))
    return own._replace(copies=CopiedAnswers.of(run, own.row_numbers[is_new], own.labels[is_new]))


def own_amendments(run: Run, ledger: Ledger, certificate: Certificate | None) -> Amendments:
    """Each answer is for its own row only."""
    said: dict[int, Said] = {}
    if certificate:
        certificate.require_for(run)
        said = {row: Said(label, ORIGINS[AUDIT]) for row, label in seen_in(run, certificate)}
    # A row without an answer matters only if the run or the certificate had one for it.
    had = {*said, *np.asarray(run.model_file[1].get("origins", {}).get("row_numbers", [])).tolist()}
    said |= {row: each for row, each in ledger.answers().items() if each.label or row in had}
    answers = {row: each.label for row, each in said.items() if each.label}
    names, numbers = numbered(run, ledger.class_names(run) or run.classes, answers)
    rows = sorted(said)
    return Amendments(
        names,
        np.array(rows, np.int64),
        np.array([numbers.get(row, UNLABELED) for row in rows], np.int32),
        np.array([said[row].origin == ORIGINS[AUDIT] for row in rows], bool),
        acceptance_of(run, certificate) if certificate else None,
    )


def acceptance_of(run: Run, certificate: Certificate) -> Acceptance:
    if certificate.run == run.fingerprint:
        return Acceptance(int(certificate.cut, 16), earlier=certificate.carried > 0)
    return Acceptance(0, earlier=True)


def seen_in(run: Run, certificate: Certificate) -> list[list]:
    """Return the rows of this run that the auditor reached, with their answers. None of them is accepted."""
    return certificate.answers if certificate.run == run.fingerprint else []
