"""Columns and cells that would lead a learner astray."""

import numpy as np
import pandas as pd
import pytest

from dtmpm import MPM, TMPM, AutoLabeler, DtmpmWarning, LargeMargin

RNG = np.random.default_rng(0)
TRUTH = np.arange(300) % 2
Y = np.where(np.arange(300) < 40, TRUTH, -1)
X = RNG.normal(size=(300, 4)) + 2.2 * TRUTH[:, None]
TABLE = pd.DataFrame(X, columns=list("abcd"))
NOTES = [f"{('looks fine to me', 'this is plainly bad')[k]} says note {n}" for n, k in enumerate(TRUTH)]
TOOL = {
    "seconds": pd.Series(RNG.uniform(1, 3, 300) + 20 * TRUTH).where(Y >= 0),
    "with skipped rows": pd.Series(RNG.uniform(1, 3, 300) + 20 * TRUTH)[:45],
    "reviewer": pd.Series(np.array(["ann", "bob", "eve", "bob"])[np.arange(300) % 4]).where(Y >= 0),
    "reason": pd.Series(["late"] * 300).where(Y == 1),
    "note": pd.Series(NOTES).where(Y >= 0),
}


@pytest.mark.parametrize("estimator", [AutoLabeler(curved=False), TMPM(reg=0.1, class_ratio=0.5)])
@pytest.mark.parametrize("kind", TOOL)
def test_a_column_that_only_labelled_rows_fill_has_no_say(estimator, kind):
    table = TABLE.assign(tool=TOOL[kind])
    with pytest.warns(DtmpmWarning, match="only the labelled rows have values there: 'tool'"):
        estimator.fit(table, Y)
    assert np.mean(estimator.transduction_ != TRUTH) < 0.04
    swapped = table.assign(tool=np.roll(table["tool"], 1))
    np.testing.assert_allclose(
        estimator.decision_function(swapped), estimator.decision_function(table), atol=1e-4
    )


@pytest.mark.parametrize("n_left", [0, 3])
def test_the_flag_of_a_rare_class_is_kept(n_left):
    rare = np.arange(300) < 20 + n_left
    y = np.where((np.arange(300) < 20) | (np.arange(300) >= 280), rare, -1)
    rows = np.column_stack([X, rare])
    assert (MPM(reg=0.1).fit(rows, y).predict(rows) == rare).all()


@pytest.mark.parametrize("estimator", [LargeMargin(), LargeMargin(loss="hinge")])
def test_extreme_cells_spoil_no_other_row(estimator):
    rows = X.copy()
    rows[[3, 50, 51, 52, 53], [0, 0, 1, 2, 3]] = 1e5, -1e4, 1e4, 1e9, -999
    assert np.mean(estimator.fit(rows, Y).transduction_ != TRUTH) < 0.06
    assert not hasattr(estimator, "coef_")


def test_a_model_with_trees_or_categories_has_no_coef():
    curved = AutoLabeler().fit(X, np.where(np.arange(300) < 200, abs(X[:, 0] - 1) > 1, -1))
    mixed = MPM(reg=0.1).fit(TABLE.assign(colour=["red", "blue", "green"] * 100), Y)
    assert not any(hasattr(model, name) for model in (curved, mixed) for name in ("coef_", "intercept_"))
