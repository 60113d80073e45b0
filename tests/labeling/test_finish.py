"""From no labels to a finished table, with oracles that behave and that do not."""

import shlex
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import DtmpmWarning, Project
from dtmpm.errors import InputError, JobError
from tests.projects import customers, overlapping_customers

TABLE, TRUTH = overlapping_customers(2_000)

ORACLE = """
import json, sys
for row in map(json.loads, sys.stdin):
    print(row["id"], "leaves" if row["calls"] > 5 else "stays", sep=",")
"""


class Truth:
    def __init__(self, crash_at=None):
        self.asked, self.crash_at = Counter(), crash_at

    def __call__(self, rows):
        if self.crash_at and len(self.asked) >= self.crash_at:
            self.crash_at = None
            raise KeyboardInterrupt
        self.asked.update(rows.index)
        return TRUTH[rows.index]


@pytest.fixture
def project(dtmpm):
    return Project("p", data=TABLE, id="key", classes=["stays", "leaves"])


def test_a_table_is_finished_within_the_limit_and_a_crash_asks_nothing_twice(project):
    oracle = Truth(crash_at=150)
    with pytest.raises(KeyboardInterrupt):
        project.finish(oracle, seed=1)
    certificate = Project("p").finish(oracle, seed=1)
    labels = project.export()
    assert (labels["label"] != TRUTH).mean() <= 0.05
    assert set(labels["status"]) == {"given", "audited", "accepted"}
    assert set(oracle.asked.values()) == {1}
    assert len(oracle.asked) == len(TABLE) - certificate.accepted < 800
    assert certificate.review == 0
    assert "of all 2,000 rows are wrong." in certificate.statement()[0]
    assert "function Truth" in certificate.statement()[2]
    assert project.finish(None) == certificate
    assert project.plan()["remaining"] == 0


def test_at_the_budget_the_best_certificate_stands(project):
    oracle = Truth()
    with pytest.warns(DtmpmWarning, match="more than the"):
        certificate = project.finish(oracle, max_error=0.02, budget=200, seed=1)
    labels = project.export()
    assert len(oracle.asked) == 200
    assert 0 < certificate.review == (labels["status"] == "review").sum()
    assert (labels["label"] != TRUTH)[labels["status"] == "accepted"].sum() <= 40


def test_terms_for_a_class_hold_for_the_finished_table(project):
    terms = {"min_recall": {"leaves": 0.96}, "min_precision": {"leaves": 0.96}}
    assert "recall of 'leaves' is at least 96%" in project.finish(Truth(), seed=1, **terms).statement()[0]
    called, is_true = project.export()["label"] == "leaves", TRUTH == "leaves"
    assert min(is_true[called].mean(), called[is_true].mean()) >= 0.96


@pytest.mark.filterwarnings("ignore:Rows left blank")
def test_a_bad_answer_is_asked_again_and_then_left_open(project):
    asked = Counter()

    def careless(rows):
        asked.update(rows.index)
        bad = {id_: "no idea" for id_ in rows.index if id_.endswith("00")}
        late = {id_: None for id_ in rows.index if id_.endswith("1") and asked[id_] == 1}
        return TRUTH[rows.index].to_dict() | bad | late

    with pytest.warns(DtmpmWarning, match="no classes.*no idea"):
        project.finish(careless, seed=1)
    assert project.classes == ["stays", "leaves"]
    assert {(id_[-2:] == "00", id_[-1] == "1", count) for id_, count in asked.items()} == {
        (True, False, 3),
        (False, True, 2),
        (False, False, 1),
    }


def test_an_oracle_that_never_answers_stops_the_job(project):
    with pytest.raises(JobError, match="no class for any"):
        project.finish(lambda rows: {})
    assert project.labels.empty


def test_a_table_that_is_answered_whole_needs_no_audit(tmp_path):
    project = Project(tmp_path / "p", data=TABLE[:30], id="key")
    assert project.finish(Truth()).statement()[0] == "Every row has been answered."


def test_a_program_gets_rows_as_json_and_no_shell_sees_them(dtmpm):
    table, truth = customers()
    Project("p", data=table.assign(plan=table["plan"] + "; touch $(echo made)"), id="key")
    Path("oracle.py").write_text(ORACLE)
    assert "answers remain" in dtmpm("finish p").out
    certificate = dtmpm.json("finish p --ask", shlex.join([sys.executable, "oracle.py"]))
    assert certificate["oracles"] == [f"{sys.executable} oracle.py"]
    assert np.mean(dtmpm.export("p")["label"].to_numpy() != truth.to_numpy()) <= 0.05
    assert not Path("made").exists()
    assert "Cannot run" in dtmpm.fails("finish p --max-error 0.001 --ask no-such-program")


def test_a_plain_run_is_reviewed_through_sheets(dtmpm):
    def fill(sheet):
        frame = pd.read_csv(sheet, dtype=str)
        frame.assign(label=TRUTH[frame["id"]].to_numpy()).to_csv(sheet, index=False)
        return frame["id"]

    TABLE.assign(churn=TRUTH.where(np.arange(2_000) < 60).to_numpy()).to_csv("t.csv", index=False)
    dtmpm("fit t.csv --id key --label churn --out run")
    dtmpm("audit run --scope table --seed 1 --out audit.csv")
    fill("audit.csv")
    certificate = dtmpm.json("certify run audit.csv --out c.json")
    assert "weakest class" in certificate["statement"][1]
    dtmpm("suggest run --review -n 2000 --out review.csv")
    assert len(fill("review.csv")) == certificate["review"] > 0
    assert dtmpm.json("certify run review.csv --out c.json --overwrite")["cut"] == certificate["cut"]
    labels = dtmpm.export("run", "--certificate", "c.json")
    assert "review" not in set(labels["status"])
    assert np.mean(labels["label"].to_numpy() != TRUTH.to_numpy()) <= 0.05


def test_new_rows_are_audited_and_not_all_reviewed(dtmpm):
    Project("p", data=TABLE[:900], id="key").finish(Truth(), seed=1)
    project, oracle = Project("p", data=TABLE, refresh=True), Truth()
    before = project.export().query("status == 'accepted'")["label"]
    certificate, labels = project.finish(oracle, seed=1), project.export()
    assert certificate.carried == len(before) > 0
    assert len(oracle.asked) < 700
    assert (labels["label"] != TRUTH).mean() <= 0.05


def test_the_accepted_rows_alone_can_be_held_to_the_limit(project):
    forecasts, oracle = [], Truth()

    def ask(rows):
        forecasts.append(len(oracle.asked) + rows.attrs["remaining"])
        return oracle(rows)

    certificate = project.finish(ask, scope="accepted", seed=1)
    labels = project.export()
    assert (labels["label"] != TRUTH)[labels["status"] == "accepted"].mean() <= 0.05
    assert "review" not in set(labels["status"])
    assert certificate.accepted > 800
    assert np.median(forecasts) == pytest.approx(len(oracle.asked), rel=0.4)


@pytest.mark.parametrize("n_labels", [0, 3])
def test_the_cost_of_a_rare_class_is_told_at_the_start(dtmpm, n_labels):
    truth, asked = TRUTH.mask(np.arange(2_000) < n_labels, "fraud"), []
    project = Project("p", data=TABLE, id="key")
    if n_labels:
        project.label(truth[:40])

    def ask(rows):
        asked.extend(rows.index)
        return truth[rows.index]

    told = r"more than the .* [\d,]{3,} answers remain.*'fraud'"
    with warnings.catch_warnings(action="error"), pytest.raises(DtmpmWarning, match=told):
        project.finish(ask, min_recall={"fraud": 0.9}, budget=300, seed=1)
    assert len(asked) <= (0 if n_labels else 40)


@pytest.mark.filterwarnings("ignore:These terms")
def test_a_class_that_is_never_met_is_named_with_its_cost(project):
    with pytest.raises(InputError, match="no class 'fraud'"):
        project.finish(None, min_recall={"fraud": 0.9})
    project.add_classes("fraud")
    with pytest.raises(InputError, match=r"None of the 60 answers is 'fraud'.* about 1,\d\d\d more"):
        project.finish(Truth(), min_recall={"fraud": 0.9}, budget=60)
