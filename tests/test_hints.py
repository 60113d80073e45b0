"""Hints, from the file to the certificate."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.cli.main import main
from dtmpm.errors import DtmpmWarning, InputError

CLASSES = np.array(["ant", "bee", "cat"])
N = 600


def table(gap: float = 2.0, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(seed)
    y, ids = rng.integers(3, size=N), pd.Index([f"r{seed}-{at}" for at in range(N)], name="id")
    X = rng.normal(size=(N, 8)) + gap * np.eye(3, 8)[y]
    return pd.DataFrame(X, ids, list("abcdefgh")), pd.Series(CLASSES[y], ids, name="label")


def spoilt(truth: pd.Series, share: float) -> pd.Series:
    rng = np.random.default_rng(1)
    others = CLASSES[(np.searchsorted(CLASSES, truth) + rng.integers(1, 3, len(truth))) % 3]
    return truth.mask(rng.random(len(truth)) < share, others)


def run(*words: object) -> int:
    return main(list(map(str, words)))


def fitted(folder: Path, hints: pd.Series | pd.DataFrame, *options: object) -> pd.DataFrame:
    hints.to_csv(folder / "hints.csv")
    table()[0].to_csv(folder / "rows.csv")
    fit = "fit", folder / "rows.csv", "--id", "id", "--hints", folder / "hints.csv", "--out", folder / "run"
    assert not run(*fit, *options)
    return exported(folder / "run")


def exported(url: Path, *options: object) -> pd.DataFrame:
    assert not run("export", url, "--out", f"{url}.csv", "--with", "source", "--overwrite", *options)
    return pd.read_csv(f"{url}.csv", index_col="id")


def test_hints_as_they_are_can_be_certified_and_rows_without_one_stay_for_review(tmp_path, capsys):
    truth = table()[1]
    hints = pd.DataFrame({"label": truth, "probability": np.linspace(0.1, 1, N)}).iloc[10:][::-1]
    found = fitted(tmp_path, hints, "--method", "hints")
    assert found["label"][10:].tolist() == truth[10:].tolist()
    assert set(found["source"]) == {"predicted"}
    assert found["probability"].iloc[400] == pytest.approx(hints["probability"]["r0-400"])

    assert not run("audit", tmp_path / "run", "-n", 200, "--seed", 0, "--out", tmp_path / "audit.csv")
    sheet = pd.read_csv(tmp_path / "audit.csv")
    assert not sheet.isin(CLASSES).any(axis=None)
    sheet.assign(label=truth[sheet["id"]].to_numpy()).to_csv(tmp_path / "audit.csv", index=False)
    capsys.readouterr()
    assert not run(
        "certify",
        tmp_path / "run",
        tmp_path / "audit.csv",
        "--json",
        "--out",
        tmp_path / "c.json",
    )
    assert json.loads(capsys.readouterr().out)["review"] == 10
    statuses = exported(tmp_path / "run", "--certificate", tmp_path / "c.json")["status"]
    assert (statuses == "review").tolist() == [True] * 10 + [False] * (N - 10)
    assert run("predict", tmp_path / "run", tmp_path / "rows.csv", "--out", tmp_path / "new.csv")


def test_auto_mends_hints_reaches_other_rows_and_keeps_them_for_a_later_fit(tmp_path):
    truth = table()[1]
    hints = spoilt(truth, 0.2)[:400]
    found = fitted(tmp_path, hints)
    is_right = found["label"] == truth
    assert is_right[:400].mean() > (hints == truth[:400]).mean() + 0.06
    assert is_right[400:].mean() > 0.78

    new, new_truth = table(seed=5)
    new.to_csv(tmp_path / "new.csv")
    assert not run("predict", tmp_path / "run", tmp_path / "new.csv", "--out", tmp_path / "p.csv")
    assert (pd.read_csv(tmp_path / "p.csv", index_col="id")["label"] == new_truth).mean() > 0.78

    (tmp_path / "hints.csv").unlink()
    assert not run("fit", tmp_path / "rows.csv", "--like", tmp_path / "run", "--out", tmp_path / "next")
    pd.testing.assert_frame_equal(exported(tmp_path / "next"), found)


def test_answers_show_and_undo_a_class_that_is_hinted_wrongly(tmp_path):
    truth = table()[1]
    truth[:90].to_csv(tmp_path / "labels.csv")
    hints = truth.replace({"ant": "bee", "bee": "ant"})
    found = fitted(tmp_path, hints, "--labels", tmp_path / "labels.csv")
    assert (found["label"] == truth).mean() > 0.97
    checks = json.loads((tmp_path / "run" / "run.json").read_text())["summary"]["hints"]
    n_ants = int((truth[:90] == "ant").sum())
    assert checks[0] == {
        "class": "ant",
        "checked": n_ants,
        "wrong": n_ants,
        "mostly": "bee",
        "mostly_rows": n_ants,
    }
    assert checks[2]["wrong"] == 0
    assert not run("report", tmp_path / "run", "--out", tmp_path / "report.html")
    assert "Where the hints are wrong" in (tmp_path / "report.html").read_text()


def test_useless_hints_are_left_out(tmp_path):
    rows, truth = table()
    project = Project(tmp_path / "p", rows.reset_index(), id="id")
    project.label(truth[:40])
    before = project.export()["label"]
    project.hint(spoilt(truth, 2 / 3))
    assert project.export()["label"].tolist() == before.tolist()


def test_useless_hints_cost_nothing_where_classes_have_no_answer(tmp_path):
    rows, truth = table()
    useless, found = pd.Series(np.random.default_rng(1).choice([*CLASSES, *"uvwxyz"], N), truth.index), []
    for name in ("plain", "hinted"):
        project = Project(tmp_path / name, rows.reset_index(), id="id", classes=sorted(set(useless)))
        project.label(truth[:20])
        if name == "hinted":
            project.hint(useless)
        found.append(project.export()["label"].tolist())
    assert found[0] == found[1]


def test_a_ratio_is_kept_with_the_rows_own_hints(tmp_path):
    hints = pd.Series(np.arange(N) % 2, table()[1].index, name="label")
    assert fitted(tmp_path, hints, "--ratio", 0.2)["label"].mean() == pytest.approx(0.2, abs=0.01)


def test_a_long_pass_takes_its_shortcut_only_where_the_hint_leaves_no_doubt(tmp_path, monkeypatch):
    hints = spoilt(table()[1], 0.2)
    exact = fitted(tmp_path, hints)
    monkeypatch.setattr("dtmpm.learners.auto.finishing.CASCADE_ROWS", 0)
    quick = fitted(tmp_path, hints, "--overwrite")
    assert (quick["probability"] - exact["probability"]).abs().gt(1e-4).mean() > 0.2
    assert (quick["label"] != exact["label"]).mean() <= 0.01
    doubtful = exact["probability"] < 0.55
    assert np.isclose(quick["probability"], exact["probability"], atol=1e-4)[doubtful].mean() > 0.65


def test_a_frame_may_name_its_ids_as_the_data_does(tmp_path):
    rows, truth = table(gap=0.0)
    project = Project(tmp_path / "p", rows.reset_index(drop=True).assign(ticket=range(1, N + 1)), id="ticket")
    said = pd.DataFrame({"ticket": range(1, N + 1), "label": truth.to_numpy()})
    assert project.hint(said) == N
    project.label(said[5:15])
    assert project.labels["label"].to_dict() == said[5:15].set_index("ticket")["label"].to_dict()


def test_a_project_takes_no_label_or_class_from_hints_and_finishes_with_them(tmp_path):
    rows, truth = table(gap=0.0)
    project = Project(tmp_path / "p", rows.reset_index(), id="id", classes=CLASSES)
    hints = truth.str.upper()
    hints[:8] = "I cannot tell"
    with pytest.warns(DtmpmWarning, match="8 hints name no class"):
        assert project.hint(hints) == N
    assert project.labels.empty
    assert project.classes == CLASSES.tolist()

    project.rename_class("cat", "lion")
    truth = truth.replace("cat", "lion")
    project = Project(tmp_path / "p", rows[::-1].reset_index(), refresh=True)
    assert (project.export()["label"].astype(str)[truth.index] == truth).mean() > 0.97
    project.finish(lambda asked: truth[asked.index], seed=0)
    assert len(project.labels) < N / 2
    assert (project.export()["label"].astype(str)[truth.index] == truth).mean() > 0.95

    new, new_truth = table(gap=0.0, seed=7)
    project.hint(new_truth := new_truth.replace("cat", "lion"))
    assert project.update(new.reset_index())["accepted"] > N / 2
    assert (project.export()["label"].astype(str)[new.index] == new_truth).mean() > 0.97


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        (pd.DataFrame({"label": ["ant"], "probability": [4]}, ["r0-0"]), "probability '4'"),
        (pd.DataFrame({"label": np.arange(N) % 3 - 1}, table()[1].index), "'-1', which may be a class"),
        (pd.DataFrame({"label": ["ant"]}, ["nobody"]), "None of the hints"),
        (pd.DataFrame({"label": [None]}, ["r0-0"]), "holds no hints"),
        (pd.DataFrame({"guess": ["ant"]}), "column 'label'"),
    ],
)
def test_bad_hints_are_refused(tmp_path, hints, message):
    project = Project(tmp_path / "p", table()[0].reset_index(), id="id")
    with pytest.raises(InputError, match=message):
        project.hint(hints)
    assert project.classes == []
