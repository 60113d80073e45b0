"""The rows that still need a person: those neither answered nor accepted, the most doubtful first.

Of identical rows, one is listed. Copies of answered rows are listed only when nothing else is left.
"""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from dtmpm.core.arrays import UNLABELED, Floats, Ints, Mask
from dtmpm.engine.tasks import run_tasks
from dtmpm.labeling.audit import BLOCKS_PER_TASK
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import standing_certificate
from dtmpm.labeling.ledger import ORACLE, Ledger, Said
from dtmpm.labeling.results import acceptance_of, own_amendments
from dtmpm.learners.model import Model
from dtmpm.runs.copies import Fingerprinter, fingerprinters
from dtmpm.runs.export import STATUSES, Acceptance, Amendments
from dtmpm.runs.rows import blocks_holding
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.ranking import Ranked

_MOST_ANSWERED_SETS = 100_000  # So many can be passed over on the way to a row that is new.


class OpenRows(NamedTuple):
    """The first `rows` to ask about, out of `n_open`. `n_skipped` more were asked about in vain.

    About `n_new` answers would leave only copies of answered rows open.
    """

    rows: Ints
    n_open: int
    n_skipped: int
    n_new: int


def rows_for_review(
    run: Run, ledger: Ledger, certificate: Certificate | None, count: int, asked: str = ""
) -> OpenRows:
    """One pass over the scores and the open rows and, if there are any, one over the answered rows.

    Rows that were skipped by a person, or by the oracle to be `asked`, are counted and not listed.
    A `count` of 0 reads no features.
    """
    answers = ledger.answers()
    settled = (run.fingerprint, run.summary["rows"], 0)
    is_settled = certificate and (certificate.run, certificate.rows, certificate.review) == settled
    if is_settled and all(said.label for said in answers.values()):
        return OpenRows(np.empty(0, np.int64), 0, 0, 0)
    amendments, readers = own_amendments(run, ledger, certificate), fingerprinters(run) if count else {}
    skipped = [row for row, said in answers.items() if _is_given_up(said, asked)]
    calls = [(block, amendments.within(block), readers.get(block.index)) for block in run.blocks]

    def scan(step: Callable[..., Any], title: str) -> Iterator[Any]:
        return run_tasks(step, calls, title=title, most_per_task=BLOCKS_PER_TASK)

    n_sets = count + min(run.summary["labeled"] + len(amendments.row_numbers), _MOST_ANSWERED_SETS)
    find = partial(_in_block, scores_only(run.model), count, n_sets, np.array(skipped, np.int64))
    first, sets, n_open, n_skipped = reduce(
        partial(_merged, count, n_sets), scan(find, "Finding the rows to review")
    )
    if not len(sets.sizes):
        return OpenRows(first.row_numbers, n_open, n_skipped, n_open)
    is_new = ~reduce(np.logical_or, scan(partial(_are_answered, sets.fingerprints), "Finding copies"))
    rows = sets.rows.row_numbers[is_new][:count] if is_new.any() else first.row_numbers
    return OpenRows(rows, n_open, n_skipped, round(n_open * int(is_new.sum()) / int(sets.sizes.sum())))


def _is_given_up(said: Said, asked: str) -> bool:
    if said.label or not said.origin:
        return False
    return said.author == asked if said.author.startswith(ORACLE) else not said.is_tied


def accepted_labels(run: Run, certificate: Certificate, rows: Ints) -> Ints:
    """Return the label of each of some increasing, unanswered rows, or UNLABELED if it is not accepted."""
    look_up = partial(_accepted_labels, scores_only(run.model), acceptance_of(run, certificate))
    calls = list(blocks_holding(run, rows))
    return np.concatenate(list(run_tasks(look_up, calls, title=None, most_per_task=BLOCKS_PER_TASK)))


def _accepted_labels(model: Model, acceptance: Acceptance, block: RunBlock, at: Ints) -> Ints:
    return np.where(acceptance.of(model, block)[at], block.labels()[at].astype(np.intp), UNLABELED)


def next_for_review(run: Run, ledger: Ledger, count: int) -> Ints:
    """Go by the certificate that stands."""
    return rows_for_review(run, ledger, standing_certificate(run, ledger), count).rows


class _Sets(NamedTuple):
    """One row of each of some sets of identical rows."""

    rows: Ranked
    fingerprints: Floats
    sizes: Ints

    def first(self, count: int) -> "_Sets":
        """Merge equal sets, and keep the most doubtful. Ties fall the same way in every block."""
        prints, first, sets = np.unique(self.fingerprints, return_index=True, return_inverse=True)
        kept = np.argsort(-self.rows.doubts[first], kind="stable")[:count]
        return _Sets(self.rows.at(first[kept]), prints[kept], np.bincount(sets, self.sizes)[kept].astype(int))

    def joined(self, other: "_Sets") -> "_Sets":
        prints, sizes = np.append(self.fingerprints, other.fingerprints), np.append(self.sizes, other.sizes)
        return _Sets(self.rows.joined(other.rows), prints, sizes)


class _Shortlist(NamedTuple):
    first: Ranked
    sets: _Sets
    n_open: int
    n_skipped: int


def _in_block(
    model: Model,
    count: int,
    n_sets: int,
    skipped: Ints,
    block: RunBlock,
    amendments: Amendments,
    read: Fingerprinter | None,
) -> _Shortlist:
    scores = block.scores()
    labels, status = amendments.applied(model, block, scores)
    rows = np.flatnonzero(status == STATUSES.index("review"))
    asked = rows[~np.isin(rows + block.start, skipped)]
    ranked = Ranked.of(asked + block.start, labels[asked], model.probabilities(scores[asked]))
    prints = read(asked, scores) if read else np.empty(0)
    sets = _Sets(ranked, prints, np.ones(len(prints), int)).first(n_sets)
    return _Shortlist(_first(count, ranked), sets, len(asked), len(rows) - len(asked))


def _merged(count: int, n_sets: int, left: _Shortlist, right: _Shortlist) -> _Shortlist:
    first, sets = _first(count, left.first.joined(right.first)), left.sets.joined(right.sets).first(n_sets)
    return _Shortlist(first, sets, left.n_open + right.n_open, left.n_skipped + right.n_skipped)


def _first(count: int, rows: Ranked) -> Ranked:
    return rows.at(np.argsort(-rows.places)[:count])


def _are_answered(prints: Floats, block: RunBlock, amendments: Amendments, read: Fingerprinter) -> Mask:
    is_answered = block.given().copy()
    is_answered[amendments.row_numbers] = amendments.labels != UNLABELED
    return np.isin(prints, read(np.flatnonzero(is_answered), block.scores()))
