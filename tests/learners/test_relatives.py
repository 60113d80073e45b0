import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.core.origins import GIVEN
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.learners.auto.assessment import Assessment
from dtmpm.learners.auto.examples import Examples
from dtmpm.learners.auto.fit import fit_on_pool
from dtmpm.learners.auto.pool import Pool
from dtmpm.learners.auto.relatives import Relatives
from dtmpm.learners.auto.sampling import Sampling
from dtmpm.learners.auto.settings import AutoSettings

SETS = np.repeat(np.arange(200), 5)
ROWS = np.arange(len(SETS))
TRUTH = SETS % 2  # The columns say nothing of it, so half of all new sets are missed.


def visits(noise, width=12):
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, width))[SETS] + noise * rng.normal(size=(len(SETS), width))


def labeled(X, rows, y=TRUTH):
    return Pool(X, ROWS, (), len(X), 0), Examples(X[rows], y[rows], rows, np.full(len(rows), GIVEN), 2)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_copies_and_near_copies_count_as_one_label(noise):
    low, high = fit_on_pool(*labeled(visits(noise), ROWS[:200]), AutoSettings()).details["error_interval"]
    assert low < 0.5 < high
    assert high - low > 0.25  # Forty labels give 0.3, and two hundred 0.14.


def test_unlabelled_copies_keep_their_share_of_the_estimate():
    X = visits(0)
    X[600:], y = np.tile(X[:200], (2, 1)), np.append(TRUTH[:600], np.tile(TRUTH[:200], 2))
    low, high = fit_on_pool(*labeled(X, ROWS[:200], y), AutoSettings()).details["error_interval"]
    assert low < 0.25 < high < 0.45


@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_random_labels_are_held_out_one_by_one(noise):
    rows = np.sort(np.random.default_rng(1).choice(ROWS, 300, replace=False))
    assert Relatives.of(*labeled(visits(noise), rows), SETS.take) is None


def test_labels_along_a_border_are_no_near_copies():
    X = visits(1, width=2)
    assert Relatives.of(*labeled(X, np.flatnonzero(np.abs(X[:, 0]) < 0.4)[::2])) is None


def test_near_copies_of_texts_are_held_out_together(tmp_path):
    rng = np.random.default_rng(0)
    words = rng.integers(2_000, size=(200, 20))[SETS]
    words[:, :2] = rng.integers(2_000, size=(len(SETS), 2))
    texts = [" ".join(f"w{word}" for word in row) for row in words]
    table = patients(SETS)[["label"]].assign(text=texts)
    assert Project(tmp_path / "p", table, label="label").progress()["error_estimate"] > 0.3


def test_scores_that_refits_have_shifted_do_not_make_random_sets_look_picked():
    rng, y = np.random.default_rng(0), 1 * (SETS[:200] < 8)
    pool, held_out = rng.normal(-2, 1.3, (1000, 1)), rng.normal(-3.2 + y[:, None], 1.3)
    given = np.ones(200, bool)
    relatives, sampling = Relatives(SETS[:200], given, ~given, 0.8), Sampling(np.zeros(200), given, False)
    assert Assessment.of(pool, held_out, y, sampling, relatives).predicted.mean() < 0.2


def test_two_sets_support_no_estimate():
    assert fit_on_pool(*labeled(visits(0), ROWS[:10]), AutoSettings()).details["error_interval"][1] > 0.9


def patients(codes):
    labels = np.where(SETS < 40, np.array(["no", "yes"])[TRUTH], "")
    return pd.DataFrame(visits(0.7)).add_prefix("x").assign(patient=codes, label=labels)


@pytest.mark.parametrize("codes", [SETS, [f"p{number}" for number in SETS]], ids=["numbers", "words"])
def test_a_column_that_looks_like_a_group_is_named(tmp_path, codes):
    with pytest.warns(DtmpmWarning) as caught:
        Project(tmp_path / "p", patients(codes), label="label").fit()
    assert any("'patient' looks like a group" in str(each.message) for each in caught)


@pytest.mark.filterwarnings("ignore:The labels do not bear")
def test_a_group_is_held_out_whole_and_is_no_feature(tmp_path):
    project = Project(tmp_path / "p", patients(SETS), label="label", group="patient")
    summary = project.fit().summary
    assert summary["features"] == 12
    assert summary["error_estimate"] > 0.4
    assert any("40 whole sets" in line for line in summary["explanation"])
    assert project.progress()["error_interval"] == pytest.approx(summary["error_interval"])


def test_a_group_has_no_other_role(tmp_path):
    with pytest.raises(InputError, match="another option"):
        Project(tmp_path / "p", patients(SETS), label="label", group="patient", drop="patient")
