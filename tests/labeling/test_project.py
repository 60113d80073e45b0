import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import DtmpmWarning, InputError, Project
from dtmpm.data.store.tables import StorePart
from dtmpm.labeling.project.advisor import Advisor
from dtmpm.labeling.project.folder import Workspace
from tests.projects import customers

TABLE, TRUTH = customers()


@pytest.fixture
def project(dtmpm):
    TABLE.to_csv("customers.csv", index=False)
    return Project("p", data="customers.csv", id="key")


def answer(project, rows):
    return project.label(TRUTH[rows.index])


def fill(sheet):
    frame = pd.read_csv(sheet, dtype=str)
    frame.assign(label=TRUTH[frame["id"]].to_numpy()).to_csv(sheet, index=False)
    return frame


def test_from_a_file_to_certified_labels(project):
    first = project.suggest(20)
    assert first.equals(TABLE.set_index("key").loc[first.index].astype(first.dtypes).rename_axis("id"))
    assert answer(project, first) == 20
    assert set(project.labels["origin"]) == {"suggested", "random"}
    assert "status" not in project.export()

    rows = project.audit(150, max_error=0.1, seed=1)
    answer(project, rows[:60])
    assert project.audit(150, max_error=0.1, seed=1).index.tolist() == rows.index[60:].tolist()
    answer(project, rows[60:])
    certificate = project.certify()
    labels = Project("p").export()
    counts = {"given": 20, "audited": 150, "accepted": certificate.accepted, "review": certificate.review}
    assert {name: int((labels["status"] == name).sum()) for name in counts} == counts
    assert certificate.accepted > 300
    assert (labels["label"] != TRUTH)[labels["status"] == "accepted"].mean() <= 0.1
    assert certificate.statement()[0] in repr(project)

    corrected = labels.index[labels["status"] == "accepted"][0]
    project.label({corrected: "stays"})
    assert project.export().loc[corrected, ["label", "status"]].tolist() == ["stays", "given"]
    assert project.fit().summary["labeled"] == 171
    assert (project.export()["status"] == "accepted").sum() == certificate.accepted - 1
    assert project.certify().statement()[0] == certificate.statement()[0]


def test_the_commands_take_a_project_and_agree_with_a_plain_fit(project, dtmpm):
    dtmpm("suggest p -n 20 --out first.csv")
    assert fill("first.csv")["id"].tolist() == project.suggest(20).index.tolist()
    assert dtmpm.json("fit p --labels first.csv")["labeled"] == 20
    dtmpm("fit customers.csv --id key --labels first.csv --out run")
    plain = dtmpm.export("run")
    assert dtmpm.export("p").equals(plain)

    # The refit that the page shows is the same model.
    advisor = Advisor(Workspace("p"))
    scores = advisor.refit().fit.model.scores(advisor.features(np.arange(len(TABLE))))
    np.testing.assert_allclose(scores, plain["score"], rtol=1e-5, atol=1e-6)

    dtmpm("audit run -n 100 --max-error 0.1 --out foreign.csv")
    dtmpm("audit p -n 100 --max-error 0.1 --out audit.csv")
    fill("foreign.csv"), fill("audit.csv")
    assert "not drawn for" in dtmpm.fails("certify p foreign.csv --out c.json")
    assert dtmpm.json("certify p audit.csv --out c.json")["audited"] == 100
    assert (dtmpm.export("p")["status"] == "audited").sum() == 100
    assert dtmpm.json("info p --verify")["certificate"]["audited"] == 100
    assert dtmpm.json("predict p customers.csv --out new.csv")["rows"] == len(TABLE)
    assert "would change" in dtmpm.fails("export p --out customers.csv --overwrite")
    assert "would change" in dtmpm.fails("export p --out p/labels.csv")


def test_suggesting_reads_the_rows_once_and_never_repeats_a_skipped_one(project, monkeypatch):
    rows = project.suggest(12)
    answer(project, rows[:8])
    project.skip(rows.index[8:])
    monkeypatch.setattr(StorePart, "features", None)
    again = Project("p")
    assert not again.suggest(300).index.isin(rows.index).any()
    assert again.progress()["labels"] == 8


def test_a_typo_does_not_become_a_class_unnoticed(project):
    project.label({"c-1": "stays", "c-2": "leaves"})
    with pytest.warns(DtmpmWarning, match="slip for 'stays'"):
        project.label({"c-3": "stasy"})
    project.rename_class("stasy", "stays")
    assert [project.undo(), project.redo(), project.redo()] == [True, True, False]
    assert project.labels["label"].to_dict() == {"c-1": "stays", "c-2": "leaves", "c-3": "stays"}

    strict = Project("strict", data=TABLE, id="key", classes=["stays", "leaves"])
    with pytest.raises(InputError, match="Did you mean 'stays'"):
        strict.label({"c-2": "leaves", "c-3": "stasy"})
    with pytest.raises(InputError, match="no row has"):
        strict.label({"c-2": "leaves", "c-x": "stays"})
    assert strict.labels.empty


def test_labels_that_the_data_holds_can_be_changed_like_any_other(tmp_path):
    known = TRUTH.where(np.arange(len(TRUTH)) < 40).to_numpy()
    project = Project(tmp_path / "p", data=TABLE.assign(churn=known), id="key", label="churn")
    assert not project.undo()
    wrong = "leaves" if TRUTH["c-5"] == "stays" else "stays"
    project.label({"c-5": wrong})
    assert project.mistakes().iloc[0].name == "c-5"
    project.skip("c-5")
    project.rename_class("stays", "Stays")
    labels = project.export(extras="source")
    assert (labels["source"] == "given").sum() == 39
    assert labels.loc["c-5", "source"] == "predicted"
    assert set(labels["label"]) == {"Stays", "leaves"}


def test_an_array_has_row_numbers_and_a_large_export_is_lazy(tmp_path, monkeypatch):
    project = Project(tmp_path / "p", data=TABLE[["calls", "months"]].to_numpy())
    rows = project.suggest(10)
    project.label(rows.assign(label=(TRUTH.iloc[rows.index] == "leaves").to_numpy(float)))
    assert sorted(project.classes) == ["0", "1"]
    eager = project.export()
    assert eager.index.tolist() == list(range(len(TABLE)))
    monkeypatch.setattr("dtmpm.project.LAZY_ROWS", 100)
    assert project.export().compute().equals(eager)


def test_search_agrees_with_pandas(project):
    found = project.search("PLUS", [("calls", ">=", 9), ("months", "<", 10.5)], n=1000)
    assert (
        found.index.tolist() == TABLE.query("plan == 'plus' and calls >= 9 and months < 10.5")["key"].tolist()
    )
    assert project.search("c-599").index.tolist() == ["c-599"]
    assert len(project.search(where=[("plan", "!=", "plus")], n=7)) == 7
    for condition, problem in [(("age", "=", 1), "no column"), (("calls", "<", "few"), "holds numbers")]:
        with pytest.raises(InputError, match=problem):
            project.search(where=[condition])


def test_search_ignores_how_letters_are_spelt(tmp_path):
    table = pd.DataFrame({"text": ["cafe\u0301", "\u0130zmir", "\u0643\u064a", "TEA"]})
    project = Project(tmp_path / "spelt", data=table)
    for row, typed in enumerate(["caf\xe9", "izmir", "\u06a9\u06cc", "tea"]):
        assert project.search(typed).index.tolist() == [row]
        assert project.search(where=[("text", "=", typed)]).index.tolist() == [row]


def test_a_changed_source_is_noticed_and_labels_follow_their_ids(project):
    project.label(TRUTH[:10])
    TABLE[:2:-1].to_csv("customers.csv", index=False)
    with pytest.warns(DtmpmWarning, match="has changed.*refresh=True"):
        assert len(Project("p").search(n=1000)) == len(TABLE)
    with pytest.warns(DtmpmWarning, match="3 labelled rows are no longer"):
        Project("p", refresh=True)
    assert project.labels["label"].to_dict() == TRUTH[3:10].to_dict()
    labels = project.export(extras="source")
    assert labels["label"][labels["source"] == "given"].to_dict() == TRUTH[3:10].to_dict()
    TABLE.to_csv("customers.csv", index=False)
    assert Project("p", refresh=True).labels["label"].to_dict() == TRUTH[:10].to_dict()


def test_without_ids_rows_may_only_be_added_at_the_end(tmp_path):
    table, folder = TABLE.drop(columns="key"), tmp_path / "p"
    Project(folder, data=table[:100]).label({3: "a", 7: "b"})
    with pytest.warns(DtmpmWarning, match="has changed"):
        Project(folder, data=table)
    with pytest.raises(InputError, match="nothing was changed"):
        Project(folder, data=table[1:], refresh=True)
    project = Project(folder, data=table, refresh=True)
    assert project.labels["label"].to_dict() == {3: "a", 7: "b"}
    assert len(project.search(n=1000)) == len(TABLE)
    assert len(list(folder.glob("data-*"))) == 1


def test_a_store_that_changed_is_not_labelled_by_stale_row_numbers(dtmpm):
    TABLE.to_csv("customers.csv", index=False)
    dtmpm("ingest customers.csv --id key --out store")
    Project("p", data="store").label(TRUTH[:10])
    TABLE[::-1].to_csv("customers.csv", index=False)
    dtmpm("ingest customers.csv --id key --out store --overwrite")
    with pytest.warns(DtmpmWarning, match="has changed"):
        project = Project("p")
    with pytest.raises(InputError, match="refresh=True"):
        project.fit()
    assert Project("p", refresh=True).labels["label"].to_dict() == TRUTH[:10].to_dict()


def test_a_project_can_be_moved(project):
    project.label(TRUTH[:20])
    before = project.export(extras="columns")
    shutil.copytree("p", "moved")
    shutil.rmtree("p")
    assert Project("moved").export(extras="columns").equals(before)


def test_what_is_not_this_project_is_refused_and_left_alone(project):
    Path("papers").mkdir()
    Path("papers/notes.txt").write_text("mine")
    TABLE.to_csv("other.csv", index=False)
    for folder, options, problem in [
        ("papers", {"data": "customers.csv"}, "left alone"),
        ("absent", {}, "not a project"),
        ("new/deep", {"data": "customers.csv", "id": "nothing"}, "nothing"),
        ("p", {"data": "other.csv"}, "is a project on"),
        ("p", {"drop": "plan"}, "another 'drop'"),
        ("p", {"seed": 3}, "seed 0"),
    ]:
        with pytest.raises(InputError, match=problem):
            Project(folder, **options)
    assert sorted(path.name for path in Path().iterdir()) == ["customers.csv", "other.csv", "p", "papers"]


def test_several_connections_start_one_project_and_lose_no_label(tmp_path):
    def work(part):
        project = Project(tmp_path / "p", data=TABLE, id="key")
        return sum(project.label({id_: label}) for id_, label in TRUTH[part:60:3].items())

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(work, range(3))) == 60
    assert Project(tmp_path / "p").labels["label"].to_dict() == TRUTH[:60].to_dict()


def test_a_notebook_shows_class_names_as_text(project):
    project.label({"c-1": "<b>bold</b>"})
    assert "&lt;b&gt;bold&lt;/b&gt; 1" in project._repr_html_()


def test_a_suggestion_does_not_depend_on_what_else_was_asked_of_the_refit(project, monkeypatch):
    answer(project, project.suggest(40))
    with monkeypatch.context() as patch:
        patch.setattr("dtmpm.learners.auto.finishing.learning_curve", None)  # Suggesting must not need it.
        first = project.suggest(20).index.tolist()
    progress, reopened = project.progress(), Project("p")
    assert reopened.progress() == progress
    assert reopened.suggest(20).index.tolist() == first
