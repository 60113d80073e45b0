"""TMPM's state between passes. The band is kept as row numbers and read again."""

import numpy as np

from dtmpm.core.moments import Moments
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import Cut
from dtmpm.engine.source import Source
from dtmpm.learners.base import Checkpoint
from dtmpm.learners.rounds import Band, Problem, Training
from dtmpm.learners.tmpm.band import Rule, fetch
from dtmpm.learners.tmpm.start import Start

_NAME = "tmpm"


def save_start(checkpoint: Checkpoint | None, state: Start) -> None:
    if checkpoint is None:
        return
    training = state.training
    saved = {
        "positive": vars(training.positive),
        "negative": vars(training.negative),
        "regulariser": training.regulariser,
        "weights": training.weights,
        "history": training.history,
        "rule_weights": state.rule.weights,
        "cut": list(state.rule.cut),
        "flipped": state.rule.flipped,
        "band_rows": state.band.row_numbers,
        "band_assigned": state.band.assigned,
        "reach": state.reach,
        "reviews": state.reviews,
    }
    checkpoint.save(_NAME, saved)


def load_start(checkpoint: Checkpoint | None, source: Source, problem: Problem) -> Start | None:
    saved = checkpoint and checkpoint.load(_NAME)
    if not saved:
        return None
    positive, negative = Moments(**saved["positive"]), Moments(**saved["negative"])
    separation = Separation.along(saved["weights"], positive, negative, saved["regulariser"])
    return Start(
        Training(problem, positive, negative, saved["regulariser"], separation, saved["history"]),
        Rule(saved["rule_weights"], Cut(*saved["cut"]), saved["flipped"]),
        Band(fetch(source, saved["band_rows"]), saved["band_rows"], np.array(saved["band_assigned"])),
        saved["reach"],
        saved["reviews"],
    )
