"""Nights of new rows, answered by a person who is prompt, late or absent."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.data.store.tables import StorePart
from dtmpm.errors import InputError
from dtmpm.labeling.nightly import intake, update

DAY = 500
CENTRES = {"stays": (30, 50), "leaves": (10, 50), "fraud": (34, 140)}
pytestmark = pytest.mark.filterwarnings("ignore:.*(months|spend)")


def day(number, fraud=0, swapped=False):
    """Return a day's rows and their classes. In a `swapped` one the usual classes have changed places."""
    rng = np.random.default_rng(number)
    kinds = np.array(["fraud"] * fraud + rng.choice(["stays", "leaves"], DAY - fraud).tolist())
    values = rng.normal([CENTRES[kind] for kind in kinds], (2.5, 6)).round(3)
    table = pd.DataFrame(
        {"key": np.arange(DAY) + number * DAY, "months": values[:, 0], "spend": values[:, 1]}
    )
    truth = pd.Series(kinds, table["key"])
    return table, truth.replace({"stays": "leaves", "leaves": "stays"}) if swapped else truth


class Desk:
    def __init__(self, folder):
        self.project, self.truth = Project(folder), day(0)[1]

    def arrive(self, number, **kind):
        table, truth = day(number, **kind)
        self.truth = truth.combine_first(self.truth)
        return self.project.update(table)

    def answer(self):
        self.project.label(self.truth[self.project.pending().index])
        return self.project.update()

    def nights(self, *numbers, **kind):
        for number in numbers:
            self.arrive(number, **kind)
            status = self.answer()
        return status

    def statuses(self, number):
        return self.project.export().loc[day(number)[0]["key"], "status"]

    def assert_sound(self, status):
        labels = self.project.export()
        accepted = labels[labels["status"] == "accepted"]
        assert len(accepted) == status["accepted"]
        assert (labels["status"] == "review").sum() == status["review"]
        n_wrong = (accepted["label"] != self.truth[accepted.index]).sum()
        assert n_wrong <= status["accepted_error_bound"] * len(accepted) <= 0.05 * len(labels) + 1e-6


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A project that is finished, and the same after four nights."""
    folder, (table, truth) = tmp_path_factory.mktemp("nightly"), day(0)
    Project(folder / "finished", data=table, id="key").finish(lambda rows: truth[rows.index], seed=1)
    shutil.copytree(folder / "finished", folder / "running")
    Desk(folder / "running").nights(1, 2, 3, 4)
    return folder


@pytest.fixture
def finished(saved, dtmpm):
    return Desk(shutil.copytree(saved / "finished", "p"))


@pytest.fixture
def running(saved, dtmpm):
    desk = Desk(shutil.copytree(saved / "running", "p"))
    desk.truth = pd.concat(day(number)[1] for number in range(5))
    return desk


def test_a_nights_rows_wait_for_its_answers_and_are_then_accepted(running):
    first = running.arrive(5)
    assert (first["new_rows"], first["stands"]) == (DAY, True)
    assert 0 < first["pending"] == len(running.project.pending()) <= 60
    assert set(running.statuses(5)) == {"review"}
    status = running.answer()
    assert (status["pending"], status["stands"]) == (0, True)
    assert (running.statuses(5) == "accepted").mean() > 0.85
    assert "all the nights together" in status["statement"][1]
    assert running.project.certify().accepted == status["accepted"]
    running.assert_sound(status)


def test_late_answers_hold_back_every_later_night_and_outlast_a_refit(running):
    for number in (5, 6):
        running.arrive(number)
    pending = running.project.pending().index
    running.project.label(running.truth[pending[pending >= 6 * DAY]])
    running.project.update()
    running.project.fit()
    assert "accepted" not in {*running.statuses(5), *running.statuses(6)}
    status = running.answer()
    assert min((running.statuses(number) == "accepted").mean() for number in (5, 6)) > 0.8
    running.assert_sound(status)


def test_a_bad_night_is_refused_whatever_the_past_has_saved(running):
    before = running.project.export().query("status == 'accepted'")
    status = running.nights(5, swapped=True)
    assert not status["stands"]
    assert "not accepted" in status["problems"][0]
    assert status["recent"]["interval"][0] > 0.05
    assert "accepted" not in set(running.statuses(5))
    assert running.project.export().query("status == 'accepted'")["label"].equals(before["label"])


def test_a_new_class_is_asked_about_first_announced_and_labelled(running):
    running.arrive(5, fraud=15)
    assert running.truth[running.project.pending().index[0]] == "fraud"
    status = running.answer()
    assert [each["name"] for each in status["new_classes"]] == ["fraud"]
    status = running.nights(6, fraud=15)
    labels = running.project.export()["label"]
    assert (labels[running.truth.index[running.truth == "fraud"]] == "fraud").mean() >= 0.9
    running.assert_sound(status)


def test_accepted_rows_of_a_class_that_is_named_later_are_found(running):
    table = pd.concat(day(number)[0] for number in range(5)).set_index("key")
    loyal = table.index[table["months"] > 33]
    assert (running.project.export().loc[loyal, "status"] == "accepted").mean() > 0.7
    running.truth[loyal] = "loyal"
    running.project.label(running.truth[[*loyal[:30], *loyal.intersection(running.project.labels.index)]])
    assert running.project.update()["new_classes"][0]["rows"] > 0.7 * len(loyal)
    labels = running.project.export().loc[loyal]
    assert (labels["label"] == "loyal").mean() > 0.7


def test_a_changed_row_loses_its_place_in_the_certificate_and_an_answer_follows_its_id(running):
    running.arrive(5)
    pending, before = running.project.pending().index, running.project.export()
    key = before.query("status == 'accepted' and label == 'stays'").index[700]
    status = running.project.update(pd.DataFrame({"key": [key], "months": [9.0], "spend": [50.0]}))
    running.truth[key] = "leaves"
    assert (status["new_rows"], status["accepted"]) == (0, (before["status"] == "accepted").sum() - 1)
    assert running.project.export().loc[key, ["label", "status"]].tolist() == ["leaves", "review"]
    assert set(pending) <= set(running.project.pending().index)
    running.assert_sound(running.answer())
    assert (running.statuses(5) == "accepted").mean() > 0.85


def test_the_first_id_that_is_no_number_turns_all_ids_into_text(running):
    before = running.project.export()["status"]
    running.project.update(pd.DataFrame({"key": ["x1"], "months": [9.0], "spend": [50.0]}))
    after = running.project.export()["status"]
    assert after.index.tolist() == [*map(str, before.index), "x1"]
    assert (after == "accepted").sum() == (before == "accepted").sum()


def outcome(folder):
    project = Project(folder)
    return project.pending().index.tolist(), project.export().to_csv(), project.update()


def test_twice_an_empty_day_and_a_grown_file_are_the_same_as_once(running):
    shutil.copytree("p", "q")
    running.arrive(5)
    other, grown = Project("q"), pd.concat(day(number)[0] for number in range(6))
    for data in (grown[:0], grown, grown, day(5)[0], None):
        other.update(data)
    assert outcome("q") == outcome("p")


@pytest.mark.parametrize(
    ("module", "step"),
    [
        (intake, "_follow"),
        (update, "certified"),
        (update, "commit"),
        (update, "sweep_marks"),
        (update, "_record"),
    ],
)
def test_a_job_that_is_killed_and_run_again_is_the_same_as_once(running, monkeypatch, module, step):
    running.arrive(5)
    running.project.label(running.truth[running.project.pending().index])
    shutil.copytree("p", "q")
    running.arrive(6)
    calls, real = [], getattr(module, step)

    def killed(*arguments):
        if calls.append(step) or len(calls) > (step == "_record"):
            raise KeyboardInterrupt
        return real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(module, step, killed)
        with pytest.raises(KeyboardInterrupt):
            Project("q").update(day(6)[0])
    Project("q").update(day(6)[0])
    assert outcome("q") == outcome("p")


def test_a_night_without_a_refit_reads_no_features_of_older_rows(running, monkeypatch):
    running.nights(5)
    read, features = set(), StorePart.features
    monkeypatch.setattr(
        StorePart, "features", lambda part, *rows: read.add(part.first_row) or features(part, *rows)
    )
    assert not running.arrive(6)["refitted"]
    assert 6 * DAY in read
    assert min(read) >= 4 * DAY


def test_the_command_goes_round_one_sheet(finished, dtmpm):
    night = "update p day.csv --labels sheet.csv --out sheet.csv"
    truth = pd.concat(day(number, swapped=number == 6)[1] for number in range(8))
    for number in range(1, 7):
        day(number)[0].to_csv("day.csv", index=False)
        status = dtmpm.json(night)
        sheet = pd.read_csv("sheet.csv")
        assert len(sheet) == status["pending"]
        sheet.assign(label=truth[sheet["id"]].to_numpy()).to_csv("sheet.csv", index=False)
    assert status["accepted"] > 4.5 * DAY
    result = dtmpm(f"{night} --json", status=3)
    assert not json.loads(result.out)["stands"]
    assert pd.read_csv("sheet.csv").empty
    Path("notes.csv").write_text("mine\n")
    assert "already exists" in dtmpm.fails("update p --out notes.csv")
    with pytest.raises(InputError, match="rows from updates"):
        Project("p", refresh=True)


def test_a_folder_that_is_given_every_night_keeps_its_corrections(finished, dtmpm):
    Path("drop").mkdir()
    day(1)[0].to_csv("drop/a.csv", index=False)
    dtmpm("update p drop")
    day(1)[0][:1].assign(months=11.5).to_csv("drop/b.csv", index=False)
    for _ in range(3):
        assert dtmpm.json("update p drop")["rows"] == 2 * DAY
        assert Project("p").export(extras=["columns"]).loc[DAY, "months"] == 11.5


def test_a_project_follows_a_store_that_is_not_its_own_and_needs_no_first_audit(dtmpm):
    truth = pd.concat(day(number)[1] for number in range(6))
    for number in range(6):
        day(number)[0].to_csv("day.csv", index=False)
        dtmpm("ingest day.csv --id key --out store" + " --append" * bool(number))
        if not number:
            project = Project("p", data="store")
        for _ in range(2):
            status = project.update()
            project.label(truth[project.pending().index])
        assert number or not status["stands"]
    assert status["stands"]
    assert status["accepted"] > 4 * DAY
    with pytest.raises(InputError, match="does not change"):
        project.update(day(6)[0])


def test_finish_goes_on_from_the_nights_within_the_one_risk(running):
    running.arrive(5)
    certificate = running.project.finish(lambda rows: running.truth[rows.index], seed=1)
    assert "review" not in set(running.project.export()["status"])
    assert certificate.accepted > 4 * DAY
    status, labels = running.nights(6), running.project.export()
    assert (running.statuses(6) == "accepted").mean() > 0.8
    assert (
        (labels["label"] != running.truth).sum() <= status["accepted_error_bound"] * status["accepted"] <= 175
    )
    assert sum(look.share for looks in running.project._space.ledger.spent() for look in looks) <= 1
