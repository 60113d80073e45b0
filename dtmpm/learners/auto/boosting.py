"""Gradient-boosted trees, by LightGBM. They are kept as plain arrays, so labelling needs no LightGBM."""

import warnings
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.errors import DtmpmWarning
from dtmpm.features.trees import Tree, TreesMap, tree_inputs
from dtmpm.learners.auto.candidate import Predictor, Task, fit_temperature, log_likelihoods

_LEAST_LABELS = 50
_MOST_CLASSES = 12  # Each class needs trees of its own, and with more the forest does as well.
_EXACT_CUTS = 1_000  # With fewer labels, random cuts overfit less.
_RATE = 0.15
_MOST_ROUNDS = 400
_CHECK_EVERY = 10


def fit_boosting(task: Task) -> Predictor | None:
    examples = task.examples
    if len(examples) < _LEAST_LABELS or examples.n_classes > _MOST_CLASSES:
        return None
    try:
        import lightgbm
    except OSError:
        problem = (
            "Boosted trees were left out, since LightGBM needs OpenMP. Install libgomp1, or libomp on macOS."
        )
        warnings.warn(problem, DtmpmWarning, stacklevel=2)
        return None

    X, y = tree_inputs(task.view.maps, examples.X), examples.y
    options = _options(len(y), examples.n_classes, task.seed)
    data = lightgbm.Dataset(X, y, params=options, free_raw_data=False).construct()
    folds = list(examples.folds())
    boosters = [lightgbm.Booster(options, data.subset(train.tolist())) for train, _ in folds]
    held = scores = np.zeros((examples.n_judged, examples.n_scores))
    rounds, best = 0, -np.inf
    while rounds < _MOST_ROUNDS:
        scores = scores.copy()
        for booster, (_, test) in zip(boosters, folds, strict=True):
            scores[test] += _grow(booster, X[test]).reshape(len(test), -1)
        fit = log_likelihoods(scores, y[: len(scores)]).mean()
        if fit < best + 1e-3 * abs(fit) + 1e-4:
            break
        held, best, rounds = scores, fit, rounds + _CHECK_EVERY
    booster = lightgbm.Booster(options, data)
    for _ in range(rounds):
        booster.update()
    temperature = fit_temperature(held, y[: len(held)], usual=1.0)
    trees = TreesMap.of(_plain_trees(booster.model_to_string(), examples.n_scores), temperature)
    meaning = "a few columns decide, in steps and in combination"
    return Predictor.single("boosted trees", meaning, task, held * temperature, maps=(*task.view.maps, trees))


def _options(n_labels: int, n_classes: int, seed: int) -> dict[str, Any]:
    return {
        **(
            {"objective": "binary"} if n_classes == 2 else {"objective": "multiclass", "num_class": n_classes}
        ),
        "learning_rate": _RATE,
        "num_leaves": int(np.clip(n_labels**0.5 / 3, 4, 63)),
        "min_data_in_leaf": int(np.clip(n_labels**0.5 / 4, 2, 20)),
        "min_data_in_bin": 1,
        "feature_fraction": 0.5,
        "extra_trees": n_labels < _EXACT_CUTS,
        "lambda_l2": 1.0,
        "feature_pre_filter": False,
        "use_missing": False,
        "seed": seed % 2**31,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


def _grow(booster: Any, X: Floats) -> Floats:
    """Add some rounds, and return what they add to the scores of X."""
    before = booster.current_iteration()
    for _ in range(_CHECK_EVERY):
        booster.update()
    return booster.predict(X, start_iteration=before, raw_score=True, num_threads=1)


def _plain_trees(text: str, n_scores: int) -> list[Tree]:
    """Read LightGBM's text format, in which a child below zero is the complement of a leaf's number."""
    trees = []
    for number, block in enumerate(text.partition("end of trees")[0].split("\nTree=")[1:]):
        lines = dict(line.split("=") for line in block.splitlines() if "=" in line)
        columns, cuts, left, right, leaves = (
            np.array(lines[name].split(), float)
            for name in ("split_feature", "threshold", "left_child", "right_child", "leaf_value")
        )
        children = np.column_stack([left, right]).astype(np.int32)
        children = np.where(children < 0, len(cuts) + ~children, children)
        values = np.zeros((len(cuts) + len(leaves), n_scores), np.float32)
        values[len(cuts) :, number % n_scores] = leaves
        padding = (0, len(leaves))
        children = np.pad(children, (padding, (0, 0)), constant_values=-1)
        trees.append(Tree(np.pad(columns, padding).astype(np.int32), np.pad(cuts, padding), children, values))
    return trees
