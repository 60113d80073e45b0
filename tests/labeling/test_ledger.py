"""The rules of the ledger, for plain runs and for projects."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dtmpm import DtmpmWarning, InputError, Project
from dtmpm.errors import JobError
from dtmpm.labeling.ledger import RunLedger
from dtmpm.labeling.project.answers import COMMAND, record
from dtmpm.labeling.project.desk import Desk
from dtmpm.labeling.project.folder import Workspace
from dtmpm.runs.run import open_run
from tests.projects import overlapping_customers

TABLE, TRUTH = overlapping_customers(3_000)


def fill(sheet):
    frame = pd.read_csv(sheet, dtype=str)
    frame.assign(label=TRUTH[frame["id"]].to_numpy()).to_csv(sheet, index=False)
    return frame["id"].tolist()


def accepted(labels):
    labels = labels.set_index("id") if "id" in labels else labels
    return labels["label"][labels["status"] == "accepted"].astype(str).to_dict()


@pytest.fixture
def certified(dtmpm):
    TABLE.to_csv("t.csv", index=False)
    TRUTH[:60].rename("label").to_csv("first.csv")
    dtmpm("fit t.csv --id key --labels first.csv --out run")
    dtmpm("audit run --seed 1 --out audit.csv")
    fill("audit.csv")
    certificate = dtmpm.json("certify run audit.csv --out c.json")
    assert min(certificate["accepted"], certificate["review"]) > 300
    return certificate


@pytest.fixture
def project(dtmpm):
    project = Project("p", data=TABLE, id="key")
    project.label(TRUTH[:60])
    project.label(TRUTH[project.audit(seed=1).index])
    assert project.certify().accepted > 300
    return project


def test_a_repeated_seed_gives_the_recorded_audit_and_a_refit_a_fresh_one(dtmpm, certified):
    assert dtmpm.json("audit run --seed 1 --out again.csv")["audit"] == certified["audits"][0]
    assert fill("again.csv") == fill("audit.csv")
    dtmpm("fit t.csv --id key --labels first.csv --seed 5 --out other")
    dtmpm("audit other --seed 1 --out other.csv")
    assert len(set(fill("other.csv")) & set(fill("audit.csv"))) < 100
    assert dtmpm.json("certify other other.csv --out d.json")["audits"][0] == certified["audits"][0]


def test_a_second_sheet_alone_is_judged_with_the_first(dtmpm, certified):
    dtmpm("audit run --out second.csv")
    fill("second.csv")
    second = dtmpm.json("certify run second.csv --out d.json")
    assert len(second["audits"]) == 2
    assert second["cut"] >= certified["cut"]
    statuses = dtmpm.export("run", "--certificate", "d.json")["status"]
    assert (statuses == "audited").sum() == len({*fill("audit.csv"), *fill("second.csv")})
    assert sum(look.share for each in RunLedger(open_run("run")).audits() for look in each.draw.looks) < 1


def test_a_sheet_cannot_bring_terms_of_its_own(dtmpm, certified):
    forged = f"audit1_{certified['run']}_400_0.2_0.95_1_0"
    Path("audit.csv").write_text(Path("audit.csv").read_text().replace(certified["audits"][0], forged))
    assert "not drawn for this run" in dtmpm.fails("certify run audit.csv --out d.json")


def test_two_audits_at_once_cannot_take_the_same_share(certified):
    ledger = RunLedger(open_run("run"))
    with pytest.raises(JobError, match="Try again"):
        ledger.add_audit(ledger.audits()[0], 0)


@pytest.mark.parametrize("change", ["none", "reversed", "grown"])
def test_a_refit_keeps_the_certified_labels_and_the_answers(dtmpm, certified, change):
    before = dtmpm.export("run", "--certificate", "c.json")
    more = overlapping_customers(500, seed=1)[0].assign(key=lambda rows: "new-" + rows["key"])
    {"none": TABLE, "reversed": TABLE[::-1], "grown": pd.concat([TABLE, more])}[change].to_csv(
        "t.csv", index=False
    )
    review = before["id"][before["status"] == "review"]
    TRUTH[review[:200]].rename("label").to_csv("reviewed.csv")
    dtmpm("fit t.csv --like run --labels reviewed.csv --out refit")
    after = dtmpm.export("refit", "--certificate", "c.json").set_index("id")
    assert accepted(after) == accepted(before)
    answered = [*fill("audit.csv"), *review[:200]]
    assert after["label"][answered].tolist() == TRUTH[answered].tolist()
    assert sum(dtmpm.json("info refit --verify")["counts"]) == len(after)


def test_other_rows_under_the_same_ids_inherit_nothing(dtmpm, certified):
    table, truth = overlapping_customers(3_000, seed=2)
    table.to_csv("t.csv", index=False)
    truth[:60].rename("label").to_csv("first.csv")
    dtmpm("fit t.csv --like run --out refit")
    assert "another run" in dtmpm.fails("export refit --certificate c.json --out out.csv")
    assert (dtmpm.export("refit", "--with", "source")["source"] == "given").sum() == 60


def test_later_rounds_add_rows_under_the_one_limit(project):
    first, before = project.certify(), project.export()
    project.fit()
    rows = project.audit(400, max_error=0.3, seed=1).index
    assert not set(rows) & set(accepted(before))
    project.label(TRUTH[rows])
    second, after = project.certify(), project.export()
    assert second.carried == first.accepted
    assert second.audits[0] == first.audits[0]
    assert accepted(before).items() <= accepted(after).items()
    assert second.given + second.audited + second.accepted + second.review == len(TABLE)
    assert (second.accepted, second.review) == (len(accepted(after)), (after["status"] == "review").sum())


def test_stricter_terms_audit_the_accepted_rows_again(project):
    before = accepted(project.export())
    project.fit()
    with pytest.warns(DtmpmWarning, match="next to nothing"):
        rows = project.audit(400, max_error=0.02).index
    assert set(rows) & set(before)
    assert accepted(project.export()) == before
    project.label(TRUTH[rows])
    assert (project.certify().max_error, project.certify().carried) == (0.02, 0)


@pytest.mark.filterwarnings("ignore:Almost no")
def test_a_certificate_does_not_cover_the_hard_rows_that_are_left(project):
    labels = project.export()
    easy = labels.query("status == 'accepted'").sort_values("probability").index[100:]
    Project("p", data=TABLE[~TABLE["key"].isin(easy)], refresh=True)
    with pytest.warns(DtmpmWarning, match=f"{len(easy):,} of the .* accepted rows are gone"):
        project.fit()
    assert "status" not in project.export()


def test_a_merge_that_a_certificate_rests_on_cannot_be_undone_beneath_it(project):
    apart = project.certify()
    project.rename_class("leaves", "stays")
    merged = project.certify()
    assert merged.error == 0 < apart.error
    assert [entry["name"] for entry in merged.classes] == ["stays"]
    project.undo()
    assert (project.certify().cut, project.certify().error) == (apart.cut, apart.error)


def test_an_export_is_not_taken_for_answers(project):
    assert project.label(project.export()) == 0
    with pytest.raises(InputError, match="is an export"):
        project.label(project.export().drop(columns="status"))


def test_an_answer_takes_the_same_work_however_many_there_are(tmp_path):
    def steps(n_answers):
        Project(tmp_path / str(n_answers), data=TABLE, id="key").label(TRUTH[:n_answers])
        space, counted = Workspace(str(tmp_path / str(n_answers))), []
        space.db._connection.set_progress_handler(lambda: counted.append(1), 1)
        Desk(space).answer("tab", "key", 2_999, "c-2999", "stays", seen=0, is_new=False)
        assert sum(space.log.counts().values()) + space.log.n_skipped() + space.log.n_asked() == n_answers + 2
        return len(counted)

    assert steps(2_900) == steps(30)


def test_row_numbers_from_before_a_refresh_are_refused(project):
    space = Workspace("p")
    stale = space.rows
    Project("p", data=TABLE[::-1], refresh=True)
    with pytest.raises(JobError, match="nothing was saved"):
        record(space, stale, {2_000: "stays"}, COMMAND)


def test_a_project_has_no_write_ahead_log_and_needs_shared_locks(project, monkeypatch):
    with closing(sqlite3.connect("p/project.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() != ("wal",)
    mount = SimpleNamespace(mountpoint=os.getcwd(), fstype="nfs", opts="rw,nolock")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    with pytest.raises(InputError, match="other hosts do not see"):
        Project("p")


@pytest.mark.parametrize(("source", "folder"), [(0o600, 0o700), (0o640, 0o750)])
def test_a_copy_is_no_more_readable_than_its_source(dtmpm, monkeypatch, source, folder):
    monkeypatch.setattr(Path, "parents", ())  # pytest's own folders are private.
    TABLE.assign(churn=TRUTH.where(np.arange(3_000) < 30).to_numpy()).to_csv("t.csv", index=False)
    os.chmod("t.csv", source)
    for name in ("p", "run"):
        os.mkdir(name)
        os.chmod(name, 0o755)
    Project("p", data="t.csv", id="key", label="churn")
    dtmpm("fit t.csv --id key --label churn --out run")
    assert [os.stat(name).st_mode & 0o777 for name in ("p", "run")] == [folder, folder]


def test_a_sheet_that_excel_saved_is_read_in_the_named_charset_beside_a_table_in_utf_8(dtmpm):
    names = TRUTH.replace("leaves", "résilié")
    TABLE.assign(churn=names.where(np.arange(3_000) < 60).to_numpy()).to_csv("t.csv", index=False)
    dtmpm("fit t.csv --id key --label churn --out run")
    dtmpm("audit run --out audit.csv")
    sheet = pd.read_csv("audit.csv", dtype=str)
    sheet.assign(label=names[sheet["id"]].to_numpy()).to_csv("audit.csv", index=False, encoding="cp1252")
    assert "--charset='windows-1252'" in dtmpm.fails("certify run audit.csv --out c.json")
    assert dtmpm.json("certify run audit.csv --out c.json --charset windows-1252")["warnings"] == []
    refit = dtmpm.json("fit t.csv --like run --labels audit.csv --charset windows-1252 --out refit")
    assert refit["classes"] == ["résilié", "stays"]
