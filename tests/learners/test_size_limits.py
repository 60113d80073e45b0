"""Every method works on both sides of every limit on labels, classes, rows and columns.

The limits are found in the learners' modules and shrunk alike, so a new one is crossed without being listed.
"""

import importlib
import pkgutil

import numpy as np
import pytest
from scipy import sparse

from dtmpm import learners
from dtmpm.engine.source import Source
from dtmpm.learners.base import NO_HOOKS
from dtmpm.learners.methods import METHODS, make_settings

SHRINKAGE = 25
SMALL = 100  # Constants below this count classes, folds or steps, and keep their values.
CLASSES = (2, 2, 2, 3, 9, 13, 33)
MOST_ROWS, MOST_LABELS, MOST_COLUMNS = 9_000, 900, 90


def limits():
    """Leave `LEAST_POOL` alone: on fewer rows than that, the estimates are not meant to hold."""
    for found in pkgutil.walk_packages(learners.__path__, "dtmpm.learners."):
        module = importlib.import_module(found.name)
        for name, value in vars(module).items():
            if name.isupper() and type(value) is int and value >= SMALL and name != "LEAST_POOL":
                yield module, name, value // SHRINKAGE


def sizes(least, most):
    """Return the sizes at and just past each limit, and twice those, since some steps halve the labels."""
    near = {factor * (limit + step) for *_, limit in limits() for step in (0, 1) for factor in (1, 2)}
    return sorted(size for size in near if least <= size <= most)


@pytest.fixture(autouse=True)
def _shrunk_limits(monkeypatch, cases):
    for module, name, limit in list(limits()):
        monkeypatch.setattr(module, name, limit)


@pytest.fixture(scope="module")
def cases():
    """Each size of each kind is in some case, beside sizes of the other kinds that are drawn at random."""
    rng = np.random.default_rng(0)
    kinds = sizes(8, MOST_LABELS), sizes(4, MOST_ROWS), [1, *sizes(4, MOST_COLUMNS)], CLASSES, (False, True)
    count = max(map(len, kinds))
    return list(zip(*(rng.permutation(np.resize(kind, count)).tolist() for kind in kinds), strict=True))


def check_fit(method, n_labels, n_rows, n_columns, n_classes, is_sparse):
    """The classes lie far apart, so that any method must do far better than to guess."""
    rng = np.random.default_rng([n_labels, n_rows, n_columns])
    n_rows, n_classes = max(n_rows, n_labels + 20), min(n_classes, n_labels // 4, 2**n_columns)
    truth = np.arange(n_rows) % n_classes
    corners = (truth[:, None] >> np.arange(n_columns) % int(n_classes - 1).bit_length()) & 1
    X = (corners * rng.uniform(0.9, 1.1, corners.shape) + 0.1 * (rng.random(corners.shape) < 0.3)).astype(
        "f4"
    )
    X = sparse.csr_array(X) if is_sparse else X
    source = Source.of_arrays(X, np.where(np.arange(n_rows) < n_labels, truth, -1), n_classes)
    model = METHODS[method].learner(source, make_settings(method, {}), NO_HOOKS).model
    scores = model.scores(X)
    case = f"{n_labels} labels, {n_rows} rows, {n_columns} columns, {n_classes} classes, sparse: {is_sparse}"
    assert np.isfinite(scores).all(), case
    assert np.mean(model.classes(scores) != truth) < 0.25, case


@pytest.mark.parametrize("method", [name for name in METHODS if METHODS[name].estimator])
def test_a_fit_is_sound_on_both_sides_of_every_limit(method, cases):
    """Only `auto` has limits on classes. The others repeat one fit for each, so three classes will do."""
    for n_labels, n_rows, n_columns, n_classes, is_sparse in cases:
        n_classes = n_classes if method == "auto" else 2 + (n_classes == 3)
        check_fit(method, n_labels, n_rows, n_columns, n_classes, is_sparse)


def test_curved_classes_are_fitted_with_any_number_of_labels(cases):
    """Here a curved candidate leads, and it is the one that the learning curve refits."""
    X = np.random.default_rng(0).normal(size=(1_500, 3))
    truth = (X[:, 0] * X[:, 1] > 0).astype(int)
    counts = sorted({case[0] for case in cases if case[0] >= 200})
    assert counts
    for n_labels in counts:
        source = Source.of_arrays(X, np.where(np.arange(len(X)) < n_labels, truth, -1))
        fit = METHODS["auto"].learner(source, make_settings("auto", {}), NO_HOOKS)
        assert np.mean(fit.model.classes(fit.model.scores(X)) != truth) < 0.25
        assert fit.details["learning_curve"][-1]["labels"] == n_labels
