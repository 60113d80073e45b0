"""Which folder is which, and where `apply` may put mail."""

import pytest

from dtmpm import Project
from dtmpm.cli import label as label_command
from dtmpm.cli.main import main
from dtmpm.mail import marks
from dtmpm.mail.roles import Roles
from pipelines.mail_corpus import deliver, generate, mail, mbox_entry


def lay_out(root, folders):
    for folder in folders:
        deliver(root / folder, [])


def holding_mail(root):
    return {str(path.parents[1].relative_to(root)) for path in root.glob("**/new/*")}


def junk_one(tmp_path, inbox, *archives):
    (path,) = deliver(tmp_path / "Mail" / inbox, generate(1))
    mail("label", tmp_path / "state", "--spam", path)
    return mail("sync", tmp_path / "state", *(archives or [tmp_path / "Mail"]), "--apply")["applied"]


@pytest.mark.parametrize(
    ("folder", "role"),
    [
        ("&AMk-l&AOk-ments supprim&AOk-s", "trash"),
        ("Entwu\u0308rfe", "drafts"),
        ("[Google Mail].Papierkorb", "trash"),
        ("[gmail]-spam", "junk"),
        ("[Gmail]/Markiert", "trash"),
        ("Inbox.Junk", "junk"),
        ("R&D", "topic"),
        ("Lists/spam", "topic"),
        ("Spam/2024", "junk"),
        ("Spam/False positives", "archive"),
        ("Public/Finance", "archive"),
    ],
)
def test_the_names_that_synchronisers_give(tmp_path, folder, role):
    lay_out(tmp_path, ["work/INBOX", f"work/{folder}"])
    assert Roles([str(tmp_path)], {}, {}).at(f"{tmp_path}/work/{folder}").role == role


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("=?UTF-8?Q?Corbeille,Cat=C3=A9gorie?=", marks.DELETED),
        ("Ouvert,Messages\n envoyés", marks.GMAIL_SENT),
        ("Спам,Помеченные", marks.GMAIL_SPAM | marks.STARRED),
        ('"Eggs,spam",Posteingang', 0),
    ],
)
def test_gmail_labels_in_other_languages(labels, expected):
    assert marks.mbox_marks(f"X-Gmail-Labels: {labels}\nSubject: a\n\ntext".encode()) == expected


@pytest.mark.parametrize(
    ("inbox", "others", "junk"),
    [
        ("work/INBOX", ["home/INBOX", "home/Junk"], "work/Junk"),
        ("INBOX", ["home/INBOX", "home/Junk"], "Junk"),
        ("INBOX", ["home", "home/.Junk"], "Junk"),
        ("INBOX", ["INBOX.Sent"], "INBOX.Junk"),
        ("INBOX", ["Junk", "[Gmail].Spam"], "[Gmail].Spam"),
        ("INBOX", ["Lists/spam", "Other Users/bob/INBOX", "Other Users/bob/Junk"], "Junk"),
        ("", [".Sent"], ".Junk"),
    ],
)
def test_spam_goes_to_the_junk_folder_of_its_own_account(tmp_path, inbox, others, junk):
    lay_out(tmp_path / "Mail", others)
    junk_one(tmp_path, inbox)
    assert holding_mail(tmp_path / "Mail") == {junk}


def test_a_folder_that_is_linked_from_elsewhere_gets_no_mail(tmp_path):
    lay_out(tmp_path, ["Mail", "everyone"])
    (tmp_path / "Mail" / ".Spam").symlink_to(tmp_path / "everyone")
    junk_one(tmp_path, "")
    assert holding_mail(tmp_path) == {"Mail/.Junk"}


@pytest.mark.parametrize(
    ("name", "before", "added"),
    [
        ("subscriptions", "V\t2\n\nSent\n", "Junk\n"),
        ("courierimapsubscribed", "INBOX.Sent\n", "INBOX.Junk\n"),
    ],
)
def test_a_new_junk_folder_is_subscribed(tmp_path, name, before, added):
    lay_out(tmp_path, ["Mail"])
    (tmp_path / "Mail" / name).write_text(before)
    junk_one(tmp_path, "")
    assert (tmp_path / "Mail" / name).read_text() == before + added


@pytest.mark.parametrize("inbox", ["", "work/INBOX"])
def test_a_run_is_undone_where_the_archive_is_now(tmp_path, run, inbox):
    junk_one(tmp_path, inbox)
    mail("sync", tmp_path / "state", tmp_path / "Mail")
    moved = (tmp_path / "Mail").rename(tmp_path / "Post")
    assert "If it has moved" in run("apply", "--state", tmp_path / "state", "--undo")[2]
    mail("sync", tmp_path / "state", moved)
    assert mail("apply", tmp_path / "state", "--undo")["counts"] == {"undo": 1}
    assert holding_mail(moved) == {inbox or "."}


def test_a_given_role_follows_the_archive(local):
    (one,) = local.receive(1, 0)
    local.receive(1, 1, "Held")
    local.sync("--role", "junk", local.archive / ".Held")
    local.archive = local.archive.rename(local.archive.with_name("Elsewhere"))
    mail("label", local.state, "--spam", one)
    local.sync("--apply")
    assert one in local.within("Held")


@pytest.mark.parametrize("kind", ["Maildir", "mbox"])
def test_the_page_opens_on_an_archive(tmp_path, monkeypatch, kind):
    archive, messages, opened = tmp_path / kind, generate(12), []
    monkeypatch.setattr(label_command, "show_page", lambda space, *_: opened.append(space.about["rows"]))

    def page_on(count, *arguments):
        if kind == "mbox":
            archive.write_bytes(b"".join(mbox_entry(message.raw) for message in messages[:count]))
        else:
            deliver(archive, messages[:count])
        assert main(["label", *arguments, "--project", str(tmp_path / "marks"), "--port", "0"]) == 0

    page_on(10, str(archive))
    page_on(12, str(archive))
    page_on(12, "--refresh")
    assert opened == [10, 10, 12]
    assert sorted(Project(tmp_path / "marks").classes) == ["ham", "spam"]
