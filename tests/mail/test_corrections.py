import plistlib
import shutil

import pytest

from dtmpm.mail.roles import Roles
from pipelines.mail_corpus import generate, mail, mbox_entry, table
from tests.mail.accounts import id_of


def test_moves_keywords_and_answers_teach(account):
    ham, spam = account.ham, account.spam
    for one in spam[:4]:
        account.move(one, "Junk")
    assert account.sync()["corrections"] == 0  # A script that files by verdict would do the same.

    account.move(ham[0], "Junk")
    account.move(spam[0], "INBOX")
    account.move(spam[1], "Travel")
    account.flag(ham[1], "$Junk")
    account.flag(spam[4], "$NotJunk")
    (unseen,) = account.receive(1, 0)
    account.move(unseen, "Junk")
    account.flag(ham[2], "\\Answered")
    (sent,) = account.receive(1, 0, "Sent")
    account.move(spam[2], "Trash")
    account.move(ham[3], "Trash")
    account.move(ham[4], "Travel")
    account.flag(ham[5], "\\Answered")
    account.flag(ham[5], "\\Deleted")
    (draft,) = account.receive(1, 0, "Drafts")
    assert account.sync()["corrections"] == 6
    assert account.labels([ham[0], ham[1], unseen]) == ["spam"] * 3
    assert account.labels([spam[0], spam[1], spam[4], ham[2], sent]) == ["ham"] * 5
    assert account.labels([spam[2], spam[3], ham[3], ham[4], ham[5], draft]) == [""] * 6


def test_moving_the_whole_archive_teaches_nothing(local):
    local.train()
    local.archive = local.archive.rename(local.archive.with_name("Elsewhere"))
    summary = local.sync()
    assert (summary["corrections"], summary["labels"]) == (0, {"ham": 14, "spam": 10})
    local.apply("--yes")
    assert set(local.spam) <= set(local.within("Junk"))


def test_a_correction_counts_although_the_archive_has_moved(local):
    junked, *_ = local.receive(3, 0)
    rescued, *_ = local.receive(3, 1, "Junk")
    local.sync()
    local.move(junked, "Junk")
    local.move(rescued, "INBOX")
    local.archive = local.archive.rename(local.archive.with_name("Elsewhere"))
    assert (local.sync()["corrections"], local.labels([junked, rescued])) == (2, ["spam", "ham"])


def test_only_a_rescue_teaches_when_the_archive_moves_after_apply(local):
    rescued, *_ = spam = local.receive(4, 1)
    local.receive(2, 0)
    local.sync()
    mail("label", local.state, "--spam", *spam)
    local.apply("--yes")
    local.move(rescued, "INBOX")
    local.archive = local.archive.rename(local.archive.with_name("Elsewhere"))
    assert local.sync()["corrections"] == 1
    assert local.having("label", "ham") == {rescued}


def test_renaming_junk_teaches_nothing(local):
    local.receive(3, 1, "Junk")
    local.sync()
    (local.archive / ".Junk").rename(local.archive / ".Old")
    assert local.sync()["labels"] == {"ham": 0, "spam": 0}


def test_an_archive_that_was_away_or_is_restored_teaches_nothing(local, tmp_path):
    junked, *_ = local.receive(5, 0)
    local.flag(*local.receive(1, 1, "Junk"), "\\Seen")
    local.sync()
    shutil.copytree(local.archive, tmp_path / "backup")
    local.move(junked, "Junk")
    assert local.sync()["labels"] == {"ham": 0, "spam": 1}
    local.archive.rename(tmp_path / "away")
    local.archive.mkdir()
    local.sync()
    (tmp_path / "away").replace(local.archive)
    assert local.sync()["labels"] == {"ham": 0, "spam": 1}
    shutil.rmtree(local.archive)
    shutil.copytree(tmp_path / "backup", local.archive)
    assert local.sync()["labels"] == {"ham": 0, "spam": 1}


def test_a_readers_keyword_is_a_label_only_where_its_filter_would_not_set_it(local):
    read, passed, caught, overruled = local.receive(4, 0)
    local.flag(read, "\\Seen")
    local.flag(overruled, "NonJunk")
    local.sync()
    (new,) = local.receive(1, 0)
    for one in (read, passed, new):
        local.flag(one, "NonJunk")
    local.flag(overruled, "NonJunk", on=False)
    for one in (caught, overruled):
        local.flag(one, "Junk")
    local.sync()
    assert local.labels([read, passed, new, caught, overruled]) == ["ham", "", "", "", "spam"]


def test_what_another_filter_delivers_to_junk_teaches_nothing(account):
    filtered = account.receive(2, 0, "Junk")
    assert (account.sync()["corrections"], account.labels(filtered)) == (0, ["", ""])


@pytest.mark.parametrize("files_spam", [True, False])
def test_a_rescue_between_two_syncs_counts_if_the_delivery_agent_files_spam(local, run, files_spam):
    local.train()
    messages = generate(4, 1, seed=50)
    for message in messages:
        assert run("classify", "--state", local.state, stdin=message.raw)[1] == "spam\n"
    ids = local.add(messages, "Junk" if files_spam else "INBOX")
    local.move(ids[0], "INBOX")
    local.sync()
    assert local.labels(ids) == ["ham" if files_spam else "", "", "", ""]


def test_answering_overrides_no_label_and_a_forgotten_label_stays_forgotten(local):
    (told,), (sent,) = local.receive(1, 1), local.receive(1, 0, "Sent")
    assert local.sync()["labels"] == {"ham": 1, "spam": 0}
    mail("label", local.state, "--spam", told, "--forget", sent)
    for one in (told, sent):
        local.flag(one, "\\Seen")
    local.flag(told, "\\Answered")
    local.sync()
    assert local.labels([told, sent]) == ["spam", ""]


def test_nothing_is_learned_unwatched(local):
    (sent,), (moved,) = local.receive(1, 0, "Sent"), local.receive(1, 0)
    local.sync("--no-watch")
    local.move(moved, "Junk")
    assert local.sync()["labels"] == {"ham": 0, "spam": 0}
    local.sync("--watch")
    assert local.labels([sent, moved]) == ["ham", ""]


def test_calling_a_mailbox_ham_passes_over_junk_trash_and_deleted_mail(local):
    kept = local.receive(3, 0) + local.receive(1, 0, "Work")
    others = [
        one for folder in ("Junk", "Trash", "Trash.Work", "Drafts") for one in local.receive(1, 0, folder)
    ]
    local.flag(deleted := kept.pop(0), "\\Deleted")
    mail("label", local.state, "--ham", local.archive)
    local.sync()
    assert local.labels([*kept, deleted, *others]) == ["ham"] * 3 + [""] * 5
    assert mail("label", local.state, "--ham", local.archive / ".Trash")["changed"] == 1


def test_flags_are_read_from_mboxes_and_emlx_files_but_not_from_what_a_sender_wrote(local, tmp_path):
    headers = {
        b"X-Status: A": "ham",
        b"X-Status: AD": "",
        b"X-Mozilla-Status: 0003": "ham",
        b"X-Keywords: work, $Junk": "spam",
        b"X-Mozilla-Keys: nonjunk     ": "",
        b"X-Gmail-Labels: Opened,Sent": "ham",
        b"X-Gmail-Labels: Sent,Trash": "",
    }
    *raws, apple, forged = (message.raw for message in generate(len(headers) + 2, 0))
    entries = (mbox_entry(header + b"\n" + raw) for header, raw in zip(headers, raws, strict=True))
    (tmp_path / "all.mbox").write_bytes(b"".join(entries))
    (tmp_path / "1.emlx").write_bytes(b"%d\n%s%s" % (len(apple), apple, plistlib.dumps({"flags": 5})))
    local.deliver(b"X-Keywords: $NotJunk\n" + forged, "INBOX")
    mail("sync", local.state, tmp_path / "all.mbox", tmp_path / "1.emlx", local.archive)
    assert {row["message_id"]: row["label"] for row in table("export", local.state)} == dict(
        zip(map(id_of, [*raws, apple, forged]), [*headers.values(), "ham", ""], strict=True)
    )


@pytest.mark.parametrize(
    ("folder", "name", "role"),
    [
        ("", "INBOX", "inbox"),
        ("/.INBOX.Spam", "INBOX/Spam", "junk"),
        ("/.Lists.spam", "Lists/spam", "topic"),
        ("/.Gel&APY-schte Elemente", "Gelöschte Elemente", "trash"),
        ("/.Archive.2023", "Archive/2023", "archive"),
        ("/work/INBOX", "work/INBOX", "inbox"),
        ("/work/[Gmail]/Sent Mail", "work/[Gmail]/Sent Mail", "sent"),
        ("/Inbox.sbd/Travel", "Inbox/Travel", "topic"),
        ("/Junk.mbox", "Junk", "junk"),
    ],
)
def test_folders_are_known_by_their_names(tmp_path, folder, name, role):
    assert Roles([f"{tmp_path}/Mail"], {}, {}).at(f"{tmp_path}/Mail{folder}")[1:] == (name, role)


def test_a_folder_can_be_given_a_role(local):
    (one,) = local.receive(1, 0)
    local.receive(1, 1, "Held")
    local.sync("--role", "junk", local.archive / ".Held")
    local.move(one, "Held")
    assert (local.sync()["corrections"], local.labels([one])) == (1, ["spam"])


def test_naming_a_backup_too_teaches_nothing(local, tmp_path):
    local.train()
    backup = shutil.copytree(local.archive, tmp_path / "backup")
    (rescued,) = local.receive(1, 0, "Junk")
    shutil.copytree(local.archive / ".Junk", backup / ".Junk")
    local.sync()
    local.move(rescued, "INBOX")
    labels = local.sync()["labels"]
    summary = mail("sync", local.state, local.archive, backup)
    assert (summary["corrections"], summary["labels"]) == (0, labels)
    assert local.labels([rescued]) == ["ham"]
    assert local.apply("--yes")["counts"] == {"spam": 12}


def test_a_second_delivery_of_deleted_spam_is_no_rescue(account):
    (message,) = generate(1, 1, seed=70)
    (one,) = account.add([message], "Trash")
    account.sync()
    mail("label", account.state, "--spam", one)
    account.sync()
    account.add([message])
    assert (account.sync()["corrections"], account.labels([one])) == (0, ["spam"])


def test_deleting_the_copy_that_had_the_keyword_clears_nothing(local):
    (message,) = generate(1, 1, seed=70)
    (one,) = local.add([message], "Junk")
    local.flag(one, "\\Seen")
    local.flag(one, "$Junk")
    tagged = local._path(one)
    local.add([message], "Archive")
    mail("label", local.state, "--spam", tagged)
    assert local.sync()["labels"] == {"ham": 0, "spam": 1}
    tagged.unlink()
    assert local.sync()["labels"] == {"ham": 0, "spam": 1}
