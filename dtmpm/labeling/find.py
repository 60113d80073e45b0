"""Hunt for more rows of a rare class: the unlabelled rows most likely to be of it, without copies."""

from functools import partial

import numpy as np

from dtmpm.core.arrays import UNLABELED, Ints
from dtmpm.core.hashing import row_uniforms
from dtmpm.data.labels.classes import find_class
from dtmpm.data.readers.header import listed
from dtmpm.data.readers.spelling import quoted
from dtmpm.engine.select import Scored, top_k
from dtmpm.engine.source import Block
from dtmpm.errors import InputError
from dtmpm.learners.model import Model
from dtmpm.runs.rows import score_source
from dtmpm.runs.run import Run, scores_only

_REMEMBERED_LABELS = 2_000


def find_rows(run: Run, class_name: str, count: int) -> Ints:
    """Return their numbers, the likeliest first, from one pass over the scores."""
    number = (
        run.classes.index(class_name) if class_name in run.classes else find_class(run.classes, class_name)
    )
    if number is None:
        raise InputError(
            f"The run has no class {quoted(class_name)}, only {listed(run.classes)}. Label one row of it and "
            "refit: the search needs an example."
        )
    # With few labels, each takes a place among the likeliest, where it displaces its unlabelled copies.
    n_kept = run.summary["labeled"] if run.summary["labeled"] <= _REMEMBERED_LABELS else 0
    score = partial(_score_block, scores_only(run.model), number, n_kept > 0)
    found = top_k(score_source(run), score, count + n_kept, "Searching")
    return found.row_numbers[np.asarray(found.X) == UNLABELED][:count]


def _score_block(model: Model, number: int, with_labeled: bool, block: Block) -> Scored:
    labels = block.labels()
    rows = np.flatnonzero((labels == UNLABELED) | with_labeled)
    scores, labels = block.features(rows), labels[rows]
    chances = model.probabilities(scores[:, 0] if scores.shape[1] == 1 else scores)[:, number]
    prints = (scores * (1 + row_uniforms(np.arange(scores.shape[1]), 0))).sum(axis=1)
    return Scored(np.where(labels == UNLABELED, chances, np.inf), rows + block.start, labels, prints)
