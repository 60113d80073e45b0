"""TMPM's state between passes, as plain arrays. The band is kept as row numbers and read again."""

import json

import numpy as np

from dtmpm.core.moments import Moments
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import Cut
from dtmpm.engine.source import Source
from dtmpm.learners.band import Rule, fetch
from dtmpm.learners.base import Checkpoint
from dtmpm.learners.rounds import Band, Problem, Training
from dtmpm.learners.start import Start

_NAME = "tmpm"


def save_start(checkpoint: Checkpoint | None, state: Start) -> None:
    if checkpoint is None:
        return
    training, classes = state.training, (state.training.positive, state.training.negative)
    notes = {
        "cut": state.rule.cut,
        "reach": state.reach,
        "reviews": state.reviews,
        "history": training.history,
    }
    arrays = {
        "notes": np.frombuffer(json.dumps(notes).encode(), np.uint8),
        "counts": np.array([moments.count for moments in classes]),
        "means": np.array([moments.mean for moments in classes]),
        "scatters": np.array([moments.scatter for moments in classes]),
        "regulariser": training.regulariser,
        "weights": training.weights,
        "rule_weights": state.rule.weights,
        "flipped": state.rule.flipped,
        "band_rows": state.band.row_numbers,
        "band_assigned": state.band.assigned,
    }
    checkpoint.save(_NAME, arrays)


def load_start(checkpoint: Checkpoint | None, source: Source, problem: Problem) -> Start | None:
    saved = checkpoint and checkpoint.load(_NAME)
    if not saved:
        return None
    arrays = {name: np.array(values) for name, values in saved.items()}
    notes = json.loads(arrays["notes"].tobytes())
    positive, negative = map(Moments, arrays["counts"].tolist(), arrays["means"], arrays["scatters"])
    separation = Separation.along(arrays["weights"], positive, negative, arrays["regulariser"])
    return Start(
        Training(problem, positive, negative, arrays["regulariser"], separation, notes["history"]),
        Rule(arrays["rule_weights"], Cut(*notes["cut"]), arrays["flipped"]),
        Band(fetch(source, arrays["band_rows"]), arrays["band_rows"], arrays["band_assigned"]),
        notes["reach"],
        notes["reviews"],
    )
