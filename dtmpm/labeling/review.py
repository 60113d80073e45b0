"""The rows that still need a person: those neither answered nor accepted, the most doubtful first."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.engine.tasks import run_tasks
from dtmpm.labeling.audit import BLOCKS_PER_TASK
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import standing_certificate
from dtmpm.labeling.ledger import Ledger
from dtmpm.labeling.results import amendments_of
from dtmpm.learners.model import Model
from dtmpm.runs.export import STATUSES, Amendments
from dtmpm.runs.run import Run, RunBlock, scores_only
from dtmpm.trust.ranking import Ranked


class OpenRows(NamedTuple):
    """The first `rows` to ask about, out of `n_open`. `n_skipped` more were asked about in vain."""

    rows: Ranked
    n_open: int
    n_skipped: int


def rows_for_review(run: Run, ledger: Ledger, certificate: Certificate | None, count: int) -> OpenRows:
    """One pass over the scores. Rows that were skipped are counted, and not asked about again."""
    amendments = amendments_of(run, ledger, certificate)
    skipped = [row for row, said in ledger.answers().items() if said.label is None and said.origin]
    find = partial(_in_block, scores_only(run.model), count, np.array(skipped, np.int64))
    calls = [(block, amendments.within(block)) for block in run.blocks]
    found = run_tasks(find, calls, title="Finding the rows to review", most_per_task=BLOCKS_PER_TASK)
    return reduce(partial(_merged, count), found)


def next_for_review(run: Run, ledger: Ledger, count: int) -> Ints:
    """Go by the certificate that stands."""
    return rows_for_review(run, ledger, standing_certificate(run, ledger), count).rows.row_numbers


def _in_block(model: Model, count: int, skipped: Ints, block: RunBlock, amendments: Amendments) -> OpenRows:
    scores = block.scores()
    labels, status = amendments.applied(model, block, scores)
    rows = np.flatnonzero(status == STATUSES.index("review"))
    asked = rows[~np.isin(rows + block.start, skipped)]
    ranked = Ranked.of(asked + block.start, labels[asked], model.probabilities(scores[asked]))
    return OpenRows(_first(count, ranked), len(asked), len(rows) - len(asked))


def _merged(count: int, left: OpenRows, right: OpenRows) -> OpenRows:
    rows = _first(count, left.rows.joined(right.rows))
    return OpenRows(rows, left.n_open + right.n_open, left.n_skipped + right.n_skipped)


def _first(count: int, rows: Ranked) -> Ranked:
    return rows.at(np.argsort(-rows.places)[:count])
