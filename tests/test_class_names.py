"""Labelling from the classes' names and descriptions, in a run and in a project."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.errors import DtmpmWarning, InputError
from dtmpm.learners.auto.naming import named_means
from tests.texts import make_model, make_texts

TEXTS, TRUTH = make_texts(300, length=12)
LABELS = pd.Series([f"c{number}" for number in TRUTH])
DESCRIBED = {"c0": "w1 w2", "c1": "w301 w302", "c2": "w601 w602"}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("DTMPM_CACHE", str(tmp_path / "cache"))
    return make_model(tmp_path / "model")


@pytest.fixture
def fit(dtmpm, model):
    pd.DataFrame({"text": TEXTS}).to_csv("a.csv", index=False)
    write(DESCRIBED)
    return f"fit a.csv --embed text --embedding-model {model} --describe classes.csv"


def write(described):
    pd.DataFrame(described.items(), columns=["class", "description"]).to_csv("classes.csv", index=False)


def error(frame):
    return np.mean(frame["label"].to_numpy() != LABELS.to_numpy())


def test_class_means_mend_names_that_point_astray():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    rows = np.eye(3, 20)[y] + rng.normal(0, 0.25, (600, 20))
    rows, names = rows - rows.mean(axis=0), np.eye(3, 20) + rng.normal(0, 0.45, (3, 20))
    assert np.mean((rows @ names.T).argmax(axis=1) != y) > 0.1
    assert np.mean((rows @ named_means(rows, names).T).argmax(axis=1) != y) < 0.03


def test_descriptions_label_every_row_and_are_kept_when_labels_come(dtmpm, fit):
    summary = dtmpm.json(f"{fit} --out run")
    assert (summary["labeled"], summary["error_estimate"], summary["error_interval"]) == (0, None, [0, 1])
    assert summary["expected_accepted_share"] is None
    assert error(dtmpm.export("run")) < 0.05
    for command in ("suggest run --out sheet.csv", "audit run --out audit.csv", "report run --out r.html"):
        dtmpm(command)
    assert "Unknown: too few" in Path("r.html").read_text()

    LABELS[:2].to_csv("two.csv", index_label="id", header=["label"])
    summary = dtmpm.json("fit a.csv --like run --labels two.csv --out run-2")
    assert summary["labeled_counts"] == [1, 1, 0]
    assert error(dtmpm.export("run-2")) < 0.05


def test_labels_of_some_classes_do_not_crowd_out_the_others(dtmpm, fit):
    LABELS[TRUTH < 2][:60].to_csv("some.csv", index_label="id", header=["label"])
    assert dtmpm.json(f"{fit} --labels some.csv --out run")["error_estimate"] is None
    assert error(dtmpm.export("run")) < 0.1


def test_a_described_class_that_does_not_exist_gives_way_to_random_labels(dtmpm, fit):
    merged = LABELS.replace("c2", "c1")
    merged[:60].to_csv("some.csv", index_label="id", header=["label"])
    assert dtmpm.json(f"{fit} --labels some.csv --out run")["error_estimate"] < 0.1
    assert np.mean(dtmpm.export("run")["label"].to_numpy() != merged.to_numpy()) < 0.1


def test_labels_overrule_misleading_descriptions(dtmpm, fit):
    write(DESCRIBED | {"c0": DESCRIBED["c1"], "c1": DESCRIBED["c0"]})
    LABELS[:21].to_csv("some.csv", index_label="id", header=["label"])
    summary = dtmpm.json(f"{fit} --labels some.csv --out run")
    assert "no reason to use the class names" in " ".join(summary["explanation"])
    assert error(dtmpm.export("run")) < 0.1


def test_a_blank_description_means_the_name_and_a_ratio_places_the_cut(dtmpm, fit):
    write({"w1_w2": "", "w301_w302": ""})
    summary = dtmpm.json(f"{fit} --positive w1_w2 --ratio 0.3 --out run")
    assert dict(zip(summary["classes"], summary["counts"], strict=True))["w1_w2"] == 90
    assert 1 not in TRUTH[dtmpm.export("run")["label"] == "w1_w2"]


def test_descriptions_that_cannot_be_used_are_refused(dtmpm, fit):
    assert "--embed" in dtmpm.fails("fit a.csv --text text --describe classes.csv --out run")
    assert "--method" in dtmpm.fails(f"{fit} --method tmpm --out run")
    assert "--positive" in dtmpm.fails(f"{fit} --positive c0 --out run")
    files = {
        "twice": "class,description\na,x\nA,y\n",
        "header": "name,text\na,x\n",
        "no class": "class,description\n",
        "Only the class": "class,description\na,x\n",
    }
    for message, content in files.items():
        Path("classes.csv").write_text(content)
        assert message in dtmpm.fails(f"{fit} --out run")


@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
def test_a_project_labels_from_descriptions_and_refits_when_they_change(tmp_path, model):
    project = Project(tmp_path / "p", TEXTS, embed=True, embedding_model=model)
    project.describe(DESCRIBED | {"c0": DESCRIBED["c1"], "c1": DESCRIBED["c0"]})
    assert error(project.export()) > 0.6
    project.describe(DESCRIBED)
    assert error(project.export()) < 0.05
    assert project.progress()["error_estimate"] is None
    assert len(project.suggest(5)) == 5
    project.finish(lambda rows: LABELS[rows.index], max_error=0.1)
    assert project.progress()["error_estimate"] < 0.2
    assert error(project.export()) < 0.1


def test_fit_keeps_descriptions_in_a_project(dtmpm, fit, model):
    Project("p", TEXTS, embed=True, embedding_model=model)
    assert dtmpm.json("fit p --describe classes.csv")["classes"] == list(DESCRIBED)
    assert Project("p").descriptions == DESCRIBED
    dtmpm("fit p --out run")
    assert error(dtmpm.export("run")) < 0.05


def test_descriptions_follow_renames_and_need_an_embedding_to_teach(tmp_path):
    project = Project(tmp_path / "p", TEXTS)
    with pytest.warns(DtmpmWarning, match="do not teach"):
        project.describe({"a": "first", "b": "second", "c": None})
    project.rename_class("a", "z")
    assert Project(tmp_path / "p").descriptions == {"z": "first", "b": "second", "c": ""}
    project.rename_class("z", "b")
    assert project.descriptions == {"b": "second", "c": ""}
    project.undo()
    assert project.descriptions["z"] == "first"
    with pytest.raises(InputError, match="two classes"):
        project.fit()
