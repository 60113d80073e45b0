import numpy as np
import pytest

from dtmpm import MPM, TMPM
from pipelines.benchmarks.auto_sets import misleading_gap
from tests.generated import two_gaussians


def error(model, truth):
    return np.mean(model.transduction_ != truth)


def test_tmpm_finds_a_ratio_that_the_labels_do_not_show():
    X, truth, y = two_gaussians(1_500, ratio=0.1, gap=4.5, per_class=10)
    model = TMPM().fit(X, y)
    assert model.ratio_interval_[0] < truth.mean() < model.ratio_interval_[1] < 0.3
    assert error(model, truth) < 0.05 < 0.3 < error(TMPM(reg=1.0, class_ratio="labels").fit(X, y), truth)


def test_the_chosen_numbers_give_the_same_model_when_passed_back():
    X, _, y = two_gaussians(400)
    model = TMPM().fit(X, y)
    again = TMPM(reg=model.reg_, class_ratio=model.class_ratio_).fit(X, y)
    assert again.coef_ == pytest.approx(model.coef_)


@pytest.mark.parametrize("reg_kind", ["diagonal", "isotropic", "identity"])
def test_reg_is_small_where_a_large_one_follows_the_wrong_gap(reg_kind):
    X, truth = misleading_gap(1.5, 600, 8)
    X, y = X * 1_000, np.where(np.arange(600) < 30, truth, -1)
    model = TMPM(reg_kind=reg_kind, class_ratio=0.5).fit(X, y)
    heavy = TMPM(reg_kind=reg_kind, class_ratio=0.5, reg=model.reg_ * 1e5).fit(X, y)
    assert error(model, truth) < 0.12 < 0.3 < error(heavy, truth)


def test_mpm_shrinks_when_labels_are_about_as_many_as_columns():
    X, truth, y = two_gaussians(600, 18, ratio=0.5, gap=4.0, per_class=10)
    assert error(MPM().fit(X, y), truth) < error(MPM(reg=1e-6).fit(X, y), truth) - 0.05
