"""What each release stored gives what it gave then, and the documented interface is still there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project, load_model
from tests.interface import describe

FIXTURES = Path(__file__).parent / "fixtures"
TABLE_OF = {
    **{name: name for name in ("text", "mixed", "many")},
    **dict.fromkeys(["graph", "kernel", "manifold", "psi", "mpm"], "moons"),
    "many-tmpm": "many",
    "svd": "text",
}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(FIXTURES / "release-1.tar.xz", folder)
    return folder / "release-1"


@pytest.fixture
def old(dtmpm, unpacked):
    """Copy the named things into the test's own folder."""

    def copy(*names):
        for name in names:
            (shutil.copytree if (unpacked / name).is_dir() else shutil.copy)(unpacked / name, name)

    copy("expected")
    return copy


def unpack(release):
    shutil.unpack_archive(FIXTURES / f"{release}.tar.xz")
    for path in list(Path(release).iterdir()):
        path.rename(path.name)


@pytest.fixture
def second(dtmpm):
    unpack("release-2")


@pytest.fixture
def third(dtmpm):
    unpack("release-3")


def assert_as_expected(name, path="out.csv"):
    expected = pd.read_csv(f"expected/{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(path).head(len(expected)), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "table"), TABLE_OF.items())
def test_a_run_exports_predicts_and_suggests(dtmpm, old, name, table):
    old(f"run-{name}", f"{table}.csv")
    dtmpm(f"info run-{name} --verify")
    dtmpm(f"export run-{name} --out out.csv")
    assert_as_expected(f"export-{name}")
    dtmpm(f"predict run-{name} {table}.csv --out out.csv --overwrite")
    assert_as_expected(f"predict-{name}")
    dtmpm(f"suggest run-{name} --out sheet.csv -n 5")
    assert len(pd.read_csv("sheet.csv")) == 5


@pytest.mark.parametrize("name", ["text", "mixed", "many"])
def test_a_store_gives_its_features_grows_and_can_be_fitted(dtmpm, old, name):
    old(f"run-{name}", f"store-{name}", f"{name}.csv")
    dtmpm(f"predict run-{name} store-{name} --out out.csv")
    assert_as_expected(f"store-{name}")
    table = pd.read_csv(f"{name}.csv")
    table.assign(key="new-" + table["key"]).to_csv("more.csv", index=False)
    dtmpm(f"ingest more.csv --out store-{name} --append")
    assert dtmpm.json(f"fit store-{name} --out run")["rows"] == 2 * len(table)


@pytest.mark.parametrize("name", ["mixed", "many", "graph", "kernel"])
def test_a_saved_estimator_gives_its_probabilities(old, name):
    old(f"model-{name}.zip", f"{TABLE_OF[name]}.csv")
    model, expected = load_model(f"model-{name}.zip"), pd.read_csv(f"expected/model-{name}.csv")
    X = pd.read_csv(f"{TABLE_OF[name]}.csv").drop(columns=["key", "kind"])
    assert list(model.classes_) == list(expected.columns)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)


def test_a_filled_sheet_and_an_earlier_run_give_a_new_fit(dtmpm, old):
    old("run-many", "many.csv", "sheet.csv")
    assert dtmpm.json("fit many.csv --like run-many --labels sheet.csv --out run")["labeled"] == 18 + 6


@pytest.mark.parametrize(
    ("name", "options"), [("tmpm", "--reg 0.1 --ratio 0.5 --positive yes"), ("psi", "")], ids=["tmpm", "psi"]
)
def test_a_stopped_fit_resumes(dtmpm, old, name, options):
    old("store-long", f"stopped-{name}")
    dtmpm(f"fit store-long --out stopped-{name} --resume --method {name} {options}")
    expected = pd.read_csv(f"expected/stopped-{name}.csv")
    assert list(dtmpm.export(f"stopped-{name}")["label"][: len(expected)]) == list(expected["label"])


def test_a_mail_state_keeps_its_verdicts_and_labels(dtmpm, old):
    old("mail-state", "Maildir")
    dtmpm("mail export --state mail-state --out out.csv")
    assert_as_expected("mail")
    summary = dtmpm.json("mail sync --state mail-state Maildir --no-watch")
    assert (summary["messages"], summary["new"], summary["labels"]) == (60, 0, {"ham": 10, "spam": 4})


@pytest.mark.parametrize("name", ["curved", "views"])
def test_stores_and_runs_with_trees_words_and_vectors(dtmpm, second, name):
    dtmpm(f"export run-{name} --out out.csv")
    assert_as_expected(f"export-{name}")
    for rows in (f"{name}.csv", f"store-{name}"):
        dtmpm(f"predict run-{name} {rows} --out out.csv --overwrite")
        assert_as_expected(f"predict-{name}")


def test_a_saved_ensemble_gives_its_probabilities(second):
    probabilities = load_model("model-curved.zip").predict_proba(pd.read_csv("curved.csv")[["a", "b", "c"]])
    np.testing.assert_allclose(probabilities, pd.read_csv("expected/model-curved.csv"), atol=1e-4)


def test_sheets_with_origins_and_a_certificate(dtmpm, second):
    assert dtmpm.json("fit store-views --labels sheet.csv --out run")["labeled"] == 24 + 8
    dtmpm("certify run-views audit.csv --out again.json")
    for certificate in ("certificate.json", "again.json"):
        dtmpm(f"export run-views --certificate {certificate} --out out.csv --overwrite")
        assert_as_expected("certified")


@pytest.mark.filterwarnings("ignore:.*views.csv")
def test_a_project_keeps_its_labels_and_its_certificate(second):
    project = Project("project")
    assert len(project.labels) == 24 + 10 + 120
    project.export("out.csv")
    assert_as_expected("project")


def test_a_mail_state_of_version_2_keeps_its_verdicts_and_labels(dtmpm, second):
    dtmpm("mail export --state mail-state --out out.csv")
    assert_as_expected("mail")
    summary = dtmpm.json("mail sync --state mail-state Maildir")
    assert (summary["messages"], summary["new"], summary["labels"]) == (60, 0, {"ham": 16, "spam": 4})


def test_messages_that_shared_a_key_are_told_apart_and_labels_follow(dtmpm):
    """In each, the text follows the subject with no empty line. Three have the same subject."""
    shutil.unpack_archive(FIXTURES / "mail-v2-no-empty-line.tar.xz")
    summary = dtmpm.json("mail sync --state state Maildir")
    assert (summary["messages"], summary["labels"]) == (5, {"ham": 1, "spam": 2})
    dtmpm("mail export --state state --out out.csv")
    rows = pd.read_csv("out.csv").dropna(subset="label")
    assert dict(zip(rows.subject, rows.label, strict=True)) == {"lunch": "ham", "prize": "spam"}


def test_a_store_and_a_model_of_version_3_and_runs_and_a_certificate_of_version_2(dtmpm, third):
    dtmpm("certify run audit.csv --out again.json")
    for command, expected in (
        ("export run --certificate certificate.json", "certified"),
        ("export run --certificate again.json", "certified"),
        ("export run-hints", "hinted"),
        ("predict run store", "predict"),
        ("predict run rows.csv", "predict"),
    ):
        dtmpm(f"{command} --out out.csv --overwrite")
        assert_as_expected(expected)
    probabilities = load_model("model.zip").predict_proba(pd.read_csv("rows.csv")[["months", "plan"]])
    np.testing.assert_allclose(probabilities, pd.read_csv("expected/model.csv"), atol=1e-4)


def test_a_project_of_version_2_goes_on_with_its_open_night(third):
    project = Project("project")
    project.export("out.csv")
    assert_as_expected("project")
    before = project.update()
    assert project.label("answers.csv") == before["pending"] > 0
    assert project.update()["accepted"] > before["accepted"] > 240


def test_a_mail_state_of_version_3_keeps_its_verdicts_and_labels(dtmpm, third):
    dtmpm("mail export --state mail-state --out out.csv")
    assert_as_expected("mail")
    summary = dtmpm.json("mail sync --state mail-state Maildir")
    assert (summary["messages"], summary["new"], sum(summary["labels"].values())) == (40, 0, 16)


def test_every_documented_name_argument_command_and_flag_is_kept():
    released, now = json.loads((FIXTURES / "interface.json").read_text()), describe()
    assert {name: {key: now[name].get(key) for key in parts} for name, parts in released.items()} == released
