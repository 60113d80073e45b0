"""Nights of new rows, answered by a person who is prompt, late or absent."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

from dtmpm import Project
from dtmpm.data.store.tables import StorePart
from dtmpm.errors import InputError
from dtmpm.labeling.nightly import intake, update
from dtmpm.labeling.project.goal import keep_terms
from dtmpm.trust.risk import Terms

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


def test_a_refused_night_is_told_though_a_good_one_is_judged_with_it(running):
    running.arrive(5)
    running.project.skip(running.project.pending().index[-6:].tolist())
    running.arrive(6)
    status = running.answer()
    assert not status["stands"]
    assert "night 5" in status["problems"][0]
    assert running.nights(7)["stands"]


def test_a_large_backlog_is_accepted_within_a_few_small_nights(dtmpm):
    table, truth = (pd.concat(each) for each in zip(*map(day, range(20, 40)), strict=True))
    Project("p", data=table, id="key").label(truth[:60])
    desk = Desk("p")
    desk.truth = truth
    status = desk.nights(1, 2, 3, 4)
    assert status["accepted"] > 0.8 * status["rows"]
    desk.assert_sound(status)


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
        (update, "end_if_hopeless"),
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


def test_an_open_project_follows_a_zarr_group_that_is_written_anew(dtmpm):
    table, truth = (pd.concat(each) for each in zip(*map(day, range(6)), strict=True))
    X, y = table[["months", "spend"]].to_numpy(), (truth == "stays").astype(int)
    for n_rows in range(DAY, len(X) + 1, DAY):
        group = zarr.open_group("group", mode="w")
        group.create_array("X", data=X[:n_rows])
        group.create_array("y", data=np.where(np.arange(n_rows) < 40, y[:n_rows], -1))
        if n_rows == DAY:
            project = Project("p", data="group")
        project.update()
        project.label(y[project.pending().index].to_dict())
        project.label(y[[n_rows - 1]])  # A row that was never shown.
    assert project.update()["accepted"] > 4 * DAY


def test_an_export_has_statuses_before_any_row_is_accepted(dtmpm):
    table, truth = day(0)
    Project("p", data=table, id="key").label(truth[:30])
    status = Desk("p").arrive(1)
    dtmpm("export p --out labels.csv")
    assert pd.read_csv("labels.csv")["status"].value_counts().to_dict() == {
        "review": status["review"],
        "given": 30,
    }
    dtmpm("report p --out report.html")
    assert "No rows are accepted" in Path("report.html").read_text()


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


def test_rows_for_review_lend_the_nights_no_allowance_even_under_terms_for_the_table(dtmpm):
    """In 6 of 10 rows the class is a toss-up, and in the others 5% are not what they seem."""
    rng, keys = np.random.default_rng(0), np.arange(9 * DAY)
    sides = rng.choice([-1, 0, 1], len(keys), p=[0.2, 0.6, 0.2])
    truth = pd.Series(np.where(rng.random(len(keys)) < 0.5 + 0.45 * sides, "yes", "no"))
    table = pd.DataFrame({"key": keys, "x": rng.normal(8 * sides)})
    project = Project("p", data=table[:DAY], id="key")
    project.label(truth[:DAY])
    keep_terms(project._space, Terms(scope="table"))
    for start in range(DAY, len(keys), DAY):
        project.update(table[start : start + DAY])
        project.label(truth[project.pending().index])
    assert project.update()["accepted"] == 0


def set_goal(desk, **terms):
    """As the page does."""
    keep_terms(desk.project._space, Terms(**terms))
    return desk.project.update()


def test_a_goal_that_was_set_before_any_audit_holds_for_the_nights(dtmpm):
    table, truth = day(0)
    Project("p", data=table, id="key").label(truth[:30])
    desk = Desk("p")
    set_goal(desk, max_error=0.2, confidence=0.8)
    status = desk.answer()  # The default terms would take three nights.
    assert (status["stands"], status["max_error"], status["confidence"]) == (True, 0.2, 0.8)
    assert status["statement"][0].startswith("With 80% confidence, at most 20% of")


@pytest.mark.parametrize("stricter", [{"max_error": 0.005}, {"confidence": 0.999}])
def test_a_stricter_goal_is_not_claimed_and_can_be_taken_back(running, stricter):
    before = running.project.update()
    status = set_goal(running, scope="table", **stricter)
    assert not status["stands"]
    assert "The goal is" in status["problems"][0]
    assert status["statement"] == before["statement"]
    assert set_goal(running, scope="table") == before


def test_a_looser_goal_neither_shrinks_the_bound_nor_lasts(running):
    before = running.project.update()
    status = set_goal(running, max_error=0.1, confidence=0.8)
    assert status["statement"][0].startswith("With 95% confidence, at most 10% of")
    assert status["accepted_error_bound"] == before["accepted_error_bound"]
    assert set_goal(running, scope="table") == before


def test_the_nights_go_on_after_a_finish_for_a_stricter_goal(running):
    running.project.finish(lambda rows: running.truth[rows.index], confidence=0.98, seed=1)
    status = running.nights(5, 6, 7, 8)
    assert (status["stands"], status["confidence"]) == (True, 0.98)
    assert (running.statuses(8) == "accepted").mean() > 0.8
    running.assert_sound(status)


@pytest.mark.parametrize("is_changed", [False, True])
def test_terms_for_a_class_are_said_to_end_and_the_rest_stands(finished, is_changed):
    finished.project.finish(lambda rows: finished.truth[rows.index], min_recall={"leaves": 0.8}, seed=1)
    assert "recall of 'leaves' is at least 80%" in finished.nights(1)["statement"][0]
    if is_changed:
        key = finished.project.export().query("status == 'accepted'").index[0]
        status = finished.project.update(day(0)[0].loc[[key]].assign(months=20))
    else:
        status = finished.nights(2, 3, 4, 5)
    assert status["accepted"] > 0
    assert "recall of 'leaves' is no longer guaranteed" in status["statement"][0]
    assert "terms for a class" in status["advice"]


def audited(desk, number):
    labels = desk.project.labels
    return labels.index[(labels.index // DAY == number) & (labels["origin"] == "audit")]


def test_answers_that_are_corrected_after_the_verdict_raise_the_bound(running):
    before, slips = running.project.update(), audited(running, 2)[:10]
    running.project.label(day(2, swapped=True)[1][slips])
    status = running.project.update()
    assert (status["recent"]["wrong"], status["stands"]) == (before["recent"]["wrong"] + 10, False)
    stated = running.project.certify()
    assert stated.most_wrong > 10 / 52 * DAY
    assert 0.05 * stated.rows < stated.most_wrong <= stated.max_error * stated.rows
    assert running.project.update() == status | {"refitted": False}


def test_nothing_stays_accepted_if_corrections_leave_no_bound(running):
    for number in range(1, 5):
        running.project.label(day(number, swapped=True)[1][audited(running, number)])
    status = running.project.update()
    assert (status["accepted"], status["stands"]) == (0, False)
    assert "accepted" not in set(running.project.export()["status"])


def test_nights_that_were_judged_under_a_merge_fall_when_it_is_undone(running):
    running.nights(5, 6, fraud=40)
    running.project.rename_class("fraud", "stays")
    running.arrive(7, fraud=40)
    running.project.undo()
    assert running.project.update()["accepted"] == 0


def test_a_series_ends_even_if_the_answers_are_always_a_night_behind(running):
    space = running.project._space
    for number in range(5, 15):
        behind = running.project.pending().index
        running.arrive(number)
        running.project.skip(behind.tolist())
        if any(verdict.ends for verdict in space.ledger.verdicts()):
            break
    assert len({night.series for night in space.ledger.nights() if night.n_rows}) == 2
    assert running.nights(15, 16, 17, 18, 19)["accepted"] > 8 * DAY


@pytest.mark.filterwarnings("ignore:.*'stay'")
@pytest.mark.parametrize("mend", ["merge", "correct"])
def test_a_stray_label_is_announced_and_leaves_no_trace_once_mended(running, mend):
    running.arrive(5)
    answers = running.truth[running.project.pending().index]
    stray = answers.index[answers == "stays"][-1]
    running.project.label(answers.mask(answers.index == stray, "stay"))
    running.project.fit()
    status = running.project.update()
    assert [each["name"] for each in status["new_classes"]] == ["stay"]
    assert status["accepted"] > 4 * DAY
    if mend == "merge":
        running.project.rename_class("stay", "stays")
    else:
        running.project.label({stray: "stays"})
    status = running.nights(6)
    assert (status["stands"], status["new_classes"]) == (True, [])
    assert sorted(running.project._space.run_of(running.project._space.last_fit).classes) == [
        "leaves",
        "stays",
    ]
    assert (running.statuses(6) == "accepted").mean() > 0.8
    running.assert_sound(status)


def test_drift_is_seen_on_a_night_with_a_changed_row(running):
    rows = pd.concat([day(4)[0][:1].assign(spend=1), day(5)[0].assign(months=lambda new: 12 * new["months"])])
    assert "months" in running.project.update(rows)["drift"][0]


def test_labels_in_the_feed_never_leave_an_update_unfinished(running, monkeypatch):
    monkeypatch.setattr("dtmpm.labeling.project.folder.MAX_STORED_LABELS", DAY)
    first, second = (day(number)[0].assign(kind=day(number)[1].to_numpy()) for number in (0, 1))
    project = Project("q", data=first, id="key", label="kind")
    assert project.update(second)["answered"] == 2 * DAY
    assert project.update(day(2)[0])["new_rows"] == DAY


@pytest.mark.parametrize(
    "saving",
    [
        {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": "\t", "encoding": "utf-16"},
    ],
)
def test_files_may_come_as_a_spreadsheet_saves_them(running, dtmpm, saving):
    night = "update p day.csv --labels sheet.csv --out sheet.csv"
    running.truth = pd.concat(day(number)[1] for number in range(7))
    for number in (5, 6):
        table = pd.concat([day(number - 1)[0][-3:], day(number)[0], day(number)[0][:2]]).astype(
            {"key": float}
        )
        table[["spend", "key", "months"]].to_csv("day.csv", index=False, **saving)
        assert dtmpm.json(night)["new_rows"] == DAY
        sheet = pd.read_csv("sheet.csv").sort_values("months")
        sheet = sheet.assign(label=running.truth[sheet["id"]].to_numpy(), note="ok").astype({"id": float})
        sheet.to_csv("sheet.csv", index=False, **saving)
    Path("day.csv").write_bytes(b"")
    status = dtmpm.json(night)
    assert (status["new_rows"], status["pending"]) == (0, 0)
    assert (running.statuses(6) == "accepted").mean() > 0.85
