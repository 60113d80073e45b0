"""Finishing over several calls: budgets, other terms, renames, and oracles that decline or go down."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.engine.progress import report_progress
from dtmpm.errors import InputError, JobError
from dtmpm.labeling.project import signoff
from dtmpm.trust.forecast import Forecast, Prospects
from dtmpm.trust.risk import WHOLE_TABLE

pytestmark = pytest.mark.filterwarnings(
    "ignore:These terms", "ignore:Rows left blank", "ignore:These answers"
)

# Thirty columns take a few hundred labels to learn, and then about 2% are wrong.
_RANDOM = np.random.default_rng(0)
_Y = _RANDOM.random(5_000) < 0.4
TABLE = pd.DataFrame(_RANDOM.normal(size=(5_000, 30)) + 0.73 * _Y[:, None]).add_prefix("c")
TRUTH = pd.Series(np.where(_Y, "yes", "no"))


class Oracle:
    """It declines the rows of a mask, and answers nothing once it has been asked about `lasts` rows."""

    def __init__(self, declines=None, lasts=np.inf, truth=TRUTH):
        self.asked, self.plans, self.lasts = Counter(), [], lasts
        self.truth = truth if declines is None else truth.mask(declines, "unsure")

    def __call__(self, rows):
        self.plans.append((len(self.asked), rows.attrs))
        n_left = int(np.clip(self.lasts - self.asked.total(), 0, len(rows)))
        self.asked.update(rows.index)
        return self.truth[rows.index[:n_left]]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "p", data=TABLE, classes=["no", "yes"])


def assert_finished(project, limit=0.05):
    labels = project.export()
    assert "review" not in set(labels["status"])
    assert (labels["label"] != TRUTH).mean() <= limit


def stop_in_the_audit(project, **terms):
    def ask(rows):
        if rows.attrs["step"] == "audit" and (audits.append(1) or len(audits) > 1):
            raise KeyboardInterrupt
        return TRUTH[rows.index]

    audits = []
    with pytest.raises(KeyboardInterrupt):
        project.finish(ask, seed=1, **terms)


def test_the_range_allows_for_what_the_model_will_learn(tmp_path):
    left = []
    for seed in range(4):
        Project(tmp_path / str(seed), data=TABLE, classes=["no", "yes"]).finish(oracle := Oracle(), seed=seed)
        left += [(len(oracle.asked) - done, plan) for done, plan in oracle.plans]
    assert all(plan["interval"][1] < 2_500 for _, plan in left if plan["step"] == "audit")
    assert np.mean([plan["interval"][0] <= true <= plan["interval"][1] for true, plan in left]) >= 0.8


def test_the_plan_says_what_the_terms_for_a_class_add(tmp_path):
    kept = np.arange(7_500) % 5_000
    truth, table = TRUTH[kept].reset_index(drop=True), TABLE.iloc[kept].reset_index(drop=True)
    project, oracle = Project(tmp_path / "p", data=table), Oracle(truth=truth)
    project.label(truth[:100])
    project.finish(oracle, min_recall={"yes": 0.99}, budget=20)
    assert "Without the terms for 'yes' it would be about" in oracle.plans[0][1]["advice"]


def test_training_goes_on_while_next_to_nothing_could_be_accepted(project, monkeypatch):
    """One batch cannot gain its own size where the forecast of the review hardly moves."""
    monkeypatch.setattr(Prospects, "forecast", lambda self, *_: Forecast(500, self.n_rows - 600))
    project.label(TRUTH[:60])
    assert project.plan()["step"] == "train"


def test_a_table_without_review_takes_two_passes_over_the_scores(tmp_path):
    project, passes = Project(tmp_path / "p", data=TABLE.assign(c0=TABLE["c0"] + 9 * _Y)), Counter()
    with report_progress(lambda title, done, _: passes.update([title] * (done == 0))):
        assert project.finish(Oracle(), seed=1).reviewed == 0
    assert passes["Drawing the audit"] == passes["Counting the accepted rows"] == 1
    assert not passes["Finding the rows to review"]


@pytest.mark.parametrize(("budget", "scope"), [(30, "table"), (130, "table"), (130, "accepted")])
def test_small_budgets_add_up_to_a_finished_table(project, budget, scope):
    oracle = Oracle()
    while project.finish(oracle, budget=budget, scope=scope, seed=1).review:
        assert len(oracle.asked) < 1_500
    assert set(oracle.asked.values()) == {1}
    assert_finished(project)


def test_a_budget_that_is_too_small_for_an_audit_claims_nothing(project):
    guarantee, error, _ = project.finish(Oracle(), budget=45, seed=1).statement()
    assert "no audit. 4,955 rows have no answer" in guarantee
    assert error == "The model's error has not been measured."


def test_a_table_of_one_class_is_not_asked_about_to_its_end(project):
    oracle = Oracle(truth=pd.Series("no", TRUTH.index))
    with pytest.raises(InputError, match="two classes, and all 1,000 answers are 'no'"):
        project.finish(oracle, seed=1)


def test_looser_terms_ask_nothing_and_a_stricter_try_loses_nothing(project):
    certificate = project.finish(Oracle(), seed=1)
    assert project.plan(max_error=0.1)["step"] == project.progress()["step"] == "done"
    assert project.finish(None, max_error=0.1) == certificate
    stop_in_the_audit(project, max_error=0.02)
    assert project.finish(None).accepted > 0.8 * certificate.accepted
    assert_finished(project)
    assert project.finish(Oracle(), max_error=0.02, seed=1).max_error == 0.02
    assert_finished(project, 0.02)


def test_asking_for_the_plan_records_nothing(project):
    project.label(TRUTH[:300])
    project.label(TRUTH[project.audit(200, max_error=0.05, scope="table", seed=1).index])
    assert project.plan()["step"] in ("review", "done")
    assert signoff.current_certificate(project._space) is None


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_review_after_an_early_stop_does_not_take_up_the_audit_again(project, by_hand):
    project.label(TRUTH[:300])
    drawn = project.audit(2_000, max_error=0.015, scope="table", seed=1).index
    project.label(TRUTH[drawn[:1_000]])
    before = project.certify()
    review = project.suggest(1_000, review=True).index
    assert 0 < drawn.isin(review).sum() < before.review < 1_000
    if by_hand:
        project.label(TRUTH[review])
    after = project.finish(oracle := Oracle(), max_error=0.015)
    assert (after.accepted, after.blank, after.review, after.advice) == (before.accepted, 0, 0, [])
    assert len(oracle.asked) == (0 if by_hand else before.review)


def test_audits_that_count_together_are_drawn_from_the_same_rows(project):
    project.label(TRUTH[:20])
    project.label(TRUTH[project.audit(100, scope="table", seed=1).index])
    accepted, space = project.certify().accepted, project._space
    project.fit()
    first, _ = signoff.start_audit(space, 100, WHOLE_TABLE, 1, reopens=True)
    second, _ = signoff.start_audit(space, 200, WHOLE_TABLE, 2)
    assert first.draw.population.sum() == second.draw.population.sum() == 4_880 > accepted > 0
    project.label(TRUTH[second.rows[:5]])
    assert project.certify().accepted == accepted


def test_terms_follow_their_class_through_renames(project):
    stop_in_the_audit(project, min_recall={"yes": 0.9})
    for old, new in (("yes", "for now"), ("no", "yes"), ("for now", "no")):
        project.rename_class(old, new)
    swapped = Oracle(truth=TRUTH.map({"yes": "no", "no": "yes"}))
    assert len(project.finish(swapped, min_recall={"no": 0.9}, seed=1).audits) == 1
    project.fit().rename_class("no", "agrees")
    assert "recall of 'agrees' is" in project.finish(None, min_recall={"agrees": 0.9}).statement()[0]


def test_an_oracle_that_declines_every_hard_row_leaves_them_to_another(project):
    is_hard = (TABLE.sum(axis=1) - 11).abs() < 2
    project.label(TRUTH[:300])
    certificate = project.finish(Oracle(is_hard), max_error=0.01, seed=1)
    waiting = project.export().query("status == 'review'").index
    assert certificate.review == len(waiting) > 100
    assert f"{certificate.blank} left blank or passed over" in certificate.statement()[1]
    assert sorted(project.suggest(1_000, review=True).index) == list(waiting)
    assert project.finish(Oracle(is_hard, lasts=0), max_error=0.01) == certificate
    assert len(project.finish(lambda rows: TRUTH[rows.index], max_error=0.01).oracles) == 2
    assert_finished(project, 0.01)


def test_an_oracle_that_goes_down_within_a_batch_skips_nothing(project):
    project.label(TRUTH[:600])
    with pytest.raises(JobError, match="no class for any"):
        project.finish(Oracle(lasts=5), seed=1)
    assert project.finish(Oracle(), seed=1).blank == 0
    assert_finished(project)


@pytest.mark.filterwarnings("ignore:Annotators disagree", "ignore:Two auditors")
def test_a_tied_row_that_the_oracle_declines_is_asked_about_once(tmp_path):
    for name, label in (("ann", "yes"), ("bob", "no")):
        project = Project(tmp_path / "p", data=TABLE[:600], annotator=name)
        project.label(pd.concat([TRUTH[1:100], pd.Series({0: label})]))
    declining = Oracle(TRUTH.index == 0)

    def ask(rows):
        assert declining.asked[0] < 3 or 0 not in rows.index
        return declining(rows)

    assert Project(tmp_path / "p").finish(ask, max_error=0.002, seed=1).review == 1


def test_a_class_that_only_the_audit_meets_is_learnt_before_the_next_audit(tmp_path):
    """The model is surest of just those rows, so no audit of it can accept much."""
    rng = np.random.default_rng(0)
    kinds = np.append(np.arange(60) % 2, rng.choice(3, 7_940, p=[0.47, 0.47, 0.06]))
    table, truth = pd.DataFrame({"x": rng.normal(8 * kinds)}), pd.Series(kinds).astype(str)
    project = Project(tmp_path / "p", data=table)
    project.label(truth[:60])
    project.label(truth[project.audit(150, scope="table", seed=0).index])
    project.finish(lambda rows: truth[rows.index], seed=0)
    assert len(project.labels) < 600
    assert (project.export()["label"] != truth).mean() < 0.01
