"""A mail state under the commands that every dataset has."""

from pathlib import Path

import pandas as pd
import pytest

from dtmpm import Project
from dtmpm.mail.identity import bare, id_of_key, message_key
from dtmpm.mail.state import open_state
from pipelines.mail_corpus import Mail, generate, mail, mbox_entry, table

KINDS = {True: "spam", False: "ham"}


@pytest.fixture
def kind_of(box):
    return {row["subject"]: KINDS[box.truth[path]] for path, row in box.rows().items()}


def filled(path, kind_of):
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet = sheet.assign(label=sheet["subject"].map(kind_of))
    sheet.to_csv(path, index=False)
    return sheet


def labelled(box):
    return {row["subject"]: row["label"] for row in box.rows().values() if row["label"]}


def test_mail_is_fitted_audited_and_reported(box, dtmpm, kind_of):
    summary = dtmpm.json("fit --out run", box.state)
    assert any('message has "' in str(feature) for feature in summary["leading_features"])
    exported = dtmpm.export("run", "--with", "columns")
    assert (exported["label"] != exported["subject"].map(kind_of)).mean() < 0.03

    dtmpm("audit run -n 80 --max-error 0.1 --out audit.csv")
    filled("audit.csv", kind_of)
    assert dtmpm.json("certify run audit.csv --out certificate.json")["accepted"] == 120 - 30 - 80
    dtmpm("report run --out report.html")
    assert any(subject in Path("report.html").read_text() for subject in kind_of)


@pytest.mark.parametrize("command", ["suggest run", "mail suggest --state state"])
def test_a_filled_sheet_labels_its_messages(box, dtmpm, kind_of, command):
    dtmpm("fit --out run", box.state)
    dtmpm(f"{command} -n 6 --out sheet.csv")
    sheet = filled("sheet.csv", kind_of)
    sheet.assign(label=["", *sheet["label"].str.title()[1:]])[::-1].to_csv("sheet.csv", index=False)
    before = labelled(box)
    assert box.label("--from", "sheet.csv")["changed"] == 5
    box.sync()
    assert labelled(box) == before | {subject: kind_of[subject] for subject in sheet["subject"][1:]}


def test_a_sheet_with_a_third_class_labels_nothing(box, dtmpm):
    first, second, *_ = box.unlabeled("ham")
    Path("sheet.csv").write_text(f"source,label\n{first},ham\n{second},eggs\n")
    assert "'eggs'" in dtmpm.fails("mail label --from sheet.csv --state", box.state)
    assert not box.sync()["relabeled"]


def test_a_project_shows_a_message_as_plain_text(box, tmp_path, kind_of):
    html = b'<p>Cheap <b>zebras</b></p><img src="http://127.0.0.1:9/x"><script>alert(1)</script>'
    box.deliver([Mail(b"Subject: offer\nContent-Type: text/html\n\n" + html, True)])
    box.sync()
    project = Project(tmp_path / "project", data=str(box.state))
    assert project.search("zebras")["text"].tolist() == ["Cheap zebras"]
    rows = project.suggest(5)
    project.label(rows["subject"].map(kind_of | {"offer": "spam"}))
    project.fit()
    assert (len(project.labels), len(project.export())) == (35, 121)


def test_a_project_and_its_state_see_each_others_answers(local, tmp_path):
    first, second, third = local.receive(3, 0)
    mail("label", local.state, "--ham", local.archive)
    mail("label", local.state, "--forget", second, third)
    local.sync()
    project = Project(tmp_path / "project", data=str(local.state))
    known, marked, undone = project.search().index
    project.label({marked: "spam"})
    project.rename_class("spam", "junk")
    project.label({undone: "junk"})
    local.sync()
    assert local.labels([first, second, third]) == ["ham", "spam", "spam"]

    project.undo()
    mail("label", local.state, "--spam", first, "--ham", second)
    assert project.labels["label"].to_dict() == {known: "junk", marked: "ham"}
    local.sync()
    assert local.labels([first, second, third]) == ["spam", "ham", ""]
    history = [entry for entry in open_state(local.state).ledger() if entry.key.hex() in marked]
    assert [entry.label.kind for entry in history] == [0, -1, 1, 0]
    assert [entry.author.split()[0] == "command" for entry in history] == [True, True, False, True]
    assert history[0].time < history[-1].time


def test_an_old_export_undoes_no_correction(local, tmp_path):
    first, second = local.receive(2, 0)
    local.sync()
    mail("label", local.state, "--spam", first)
    local.sync()
    sheet = pd.DataFrame(table("export", local.state))
    sheet.assign(label="spam").to_csv(tmp_path / "old.csv", index=False)
    mail("label", local.state, "--ham", first)
    mail("label", local.state, "--from", tmp_path / "old.csv")
    local.sync()
    assert local.labels([first, second]) == ["ham", "spam"]


def test_a_sheet_finds_messages_that_were_read_since(local, tmp_path):
    ids = local.receive(3, 0)
    local.sync()
    pd.DataFrame(table("suggest", local.state)).assign(label="ham").to_csv(tmp_path / "a.csv", index=False)
    for one in ids:
        local.flag(one, "\\Seen")
    local.sync()
    assert mail("label", local.state, "--from", tmp_path / "a.csv")["labels"] == {"ham": 3, "spam": 0}


@pytest.mark.parametrize("is_synced", [False, True])
def test_a_sheet_never_labels_the_message_that_took_an_offset(tmp_path, is_synced):
    state, mbox, sheet = tmp_path / "state", tmp_path / "in.mbox", tmp_path / "sheet.csv"
    entries = [mbox_entry(message.raw) for message in generate(3)]
    mbox.write_bytes(b"".join(entries))
    mail("sync", state, mbox)
    pd.DataFrame(table("export", state)[:1]).assign(label="spam").to_csv(sheet, index=False)
    assert mail("label", tmp_path / "unsynced", "--from", sheet)["changed"] == 1
    mbox.write_bytes(b"".join(entries[1:]))
    if is_synced:
        mail("sync", state, mbox)
        with pytest.raises(SystemExit, match="is no longer at"):
            mail("label", state, "--from", sheet)
    else:
        assert mail("label", state, "--from", sheet)["changed"] == 1
    mail("sync", state, mbox)
    assert [row["label"] for row in table("export", state)] == ["", ""]


def test_an_answer_shows_before_the_next_sync(box, tmp_path, run):
    project = Project(tmp_path / "project", data=str(box.state))
    wanted = table("suggest", box.state, "-n", 1)[0]
    raw = Path(wanted["source"]).read_bytes()
    project.label({id_of_key(message_key(bare(raw))): "spam"})
    box.label("--spam", told := box.unlabeled("ham")[-1])
    rows = box.rows()
    assert [(rows[path]["verdict"], rows[path]["label"]) for path in (wanted["source"], told)] == [
        ("spam", "spam")
    ] * 2
    assert wanted["source"] not in {row["source"] for row in table("suggest", box.state)}
    project.label({id_of_key(message_key(bare(raw))): "ham"})
    assert run("classify", "--state", box.state, stdin=raw)[1] == "ham\n"


def on_topic(word, count, seed):
    return [Mail(message.raw + f"{word} ".encode() * 9, False) for message in generate(count, 0, seed)]


def test_folders_are_learned_and_the_inbox_filed(local):
    local.train()
    for seed, folder in enumerate(("Tulips", "Violins"), 100):
        local.add(on_topic(folder, 12, seed), folder)
    tulips, violins = (
        local.add(on_topic(word, 3, seed)) for seed, word in enumerate(("Tulips", "Violins"), 200)
    )
    local.sync("--topics")
    proposed = {row["message_id"]: row["topic"] for row in table("export", local.state)}
    assert [proposed[one] for one in tulips + violins] == ["Tulips"] * 3 + ["Violins"] * 3
    assert not any(proposed[one] for one in local.spam)

    before = local.contents()
    local.apply("--topic-cutoff", 0.5, "--yes")
    assert set(tulips) < set(local.within("Tulips"))
    assert set(violins) < set(local.within("Violins"))
    mail("apply", local.state, "--undo")
    assert local.contents() == before
