import os
import sys
from itertools import count

import pytest
from imapclient import IMAPClient

from dtmpm.mail.apply import job
from dtmpm.mail.journal import Journal
from pipelines.mail_corpus import generate, mail, mbox_entry
from pipelines.mail_server import running_dovecot
from tests.programs import require


def test_spam_is_moved_once_teaches_nothing_and_can_be_taken_back(account):
    account.flag(account.spam[0], "\\Seen")
    account.flag(account.spam[0], "Later")
    account.flag(account.ham[0], "\\Deleted")
    before, labels = account.contents(), account.sync()["labels"]
    planned = account.apply("--dry-run")["actions"]
    assert sorted(action["message_id"] for action in planned) == account.spam
    assert account.contents() == before

    assert account.apply()["actions"] == planned
    assert account.contents() == before | {one: [("Junk", before[one][0][1])] for one in account.spam}
    assert account.apply()["counts"] == {}
    assert account.sync()["labels"] == labels

    assert account.apply("--undo")["counts"] == {"undo": 6}
    assert account.contents() == before
    assert account.sync()["labels"] == labels
    assert account.apply("--undo")["run"] is None


def test_a_persons_move_is_learned_and_never_overridden(account):
    rescued, starred, filed, *others = account.spam
    account.flag(starred, "\\Flagged")
    account.move(filed, "Offers")
    account.apply()
    assert account.within("Junk") == [rescued, *others]
    account.move(rescued, "INBOX")  # No sync has seen it in Junk.
    account.move(others[0], "Trash")
    assert account.apply()["counts"] == {}
    undone = account.apply("--undo")
    assert (undone["counts"], undone["left"], account.within("Trash")) == ({"undo": 2}, 2, others[:1])
    assert (account.sync()["corrections"], account.labels([rescued])) == (1, ["ham"])
    mail("label", account.state, "--forget", rescued)
    account.sync()
    account.apply()
    assert account.within("Junk") == others[1:]


def test_our_keyword_teaches_nothing_and_its_removal_does(account):
    before = account.contents()
    account.apply("--by", "keyword")
    assert account.contents() == before | {one: [("INBOX", {"$Junk"})] for one in account.spam}
    account.flag(cleared := account.spam[0], "$Junk", on=False)
    assert account.apply("--by", "keyword")["counts"] == {}
    assert account.apply("--undo")["counts"] == {"undo": 5}
    assert account.contents() == before
    assert (account.sync()["corrections"], account.labels(account.spam)) == (1, ["ham"] + [""] * 5)
    assert cleared not in account.having("verdict", "spam")


def test_what_we_junked_comes_back_when_it_is_spam_no_longer(local):
    local.train().apply()
    mail("label", local.state, "--ham", local.spam[0])
    assert local.apply()["counts"] == {"ham": 1}
    assert local.within("Junk") == local.spam[1:]
    local.sync("--ham-cutoff", 1e-300, "--spam-cutoff", 1 - 1e-16)
    assert set(local.spam[1:]) <= local.having("verdict", "unsure")
    assert local.apply()["counts"] == {"ham": 5}
    for expected in (local.spam[1:], local.spam, []):
        local.apply("--undo")
        assert local.within("Junk") == expected


def test_a_scheduled_sync_applies_but_stops_at_an_unusual_share(local, run):
    new = local.train().receive(5, 1)
    sync = ("sync", "--state", local.state, local.archive)
    assert run(*sync, "--yes")[0] == 2
    status, _, err = run(*sync, "--apply")
    assert (status, local.within("Junk")) == (1, [])
    assert "11 of the 21 messages" in err
    assert set(new) <= local.having("verdict", "spam")
    assert local.sync("--apply", "--max-share", 0.6)["applied"]["counts"] == {"spam": 11}


@pytest.mark.slow
def test_dovecot_through_sync_apply_a_correction_and_undo(remote):
    remote.client.create_folder("Junk")
    remote.client.create_folder("Unwanted")  # The server marks this one as Junk.
    remote.train()
    (late,), before = remote.receive(1, 1), remote.contents()
    assert remote.sync("--apply")["applied"]["counts"] == {"spam": 7}
    assert (remote.within("Unwanted"), remote.within("Junk")) == (sorted([*remote.spam, late]), [])

    remote.move(rescued := remote.spam[0], "INBOX")
    assert remote.sync("--apply")["corrections"] == 1
    assert remote.labels([*remote.spam, late]) == ["ham"] + [""] * 6
    assert rescued in remote.within("INBOX")

    finish(remote, "--undo")
    assert remote.contents() == before
    assert remote.sync()["labels"] == {"ham": 15, "spam": 10}


def test_an_unusual_share_needs_a_yes(local, run, monkeypatch):
    local.train().receive(5, 1)
    local.sync()
    status, _, err = run("apply", "--state", local.state)
    assert (status, local.within("Junk")) == (1, [])
    assert "11 of the 21 messages" in err
    assert local.apply("--dry-run")["unusual"]
    for options in (["--yes"], ["--max-share", 0.6]):
        assert local.apply(*options)["counts"] == {"spam": 11}
        local.apply("--undo")
    keyboard, terminal = os.openpty()
    with open(keyboard, "w", buffering=1) as typed, open(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        print("y", file=typed)
        assert local.apply()["counts"] == {"spam": 11}


def test_a_file_of_the_same_name_in_junk_is_not_replaced(local):
    (other,) = local.train().receive(1, 1, "Junk")
    local._path(other).rename(local.archive / ".Junk" / "new" / local._path(local.spam[0]).name)
    local.apply()
    assert local.within("Junk") == sorted([other, *local.spam])


def test_an_mbox_is_never_changed(tmp_path, run):
    (tmp_path / "Inbox").write_bytes(b"".join(mbox_entry(message.raw) for message in generate(3)))
    mail("sync", tmp_path / "state", tmp_path / "Inbox")
    status, _, err = run("apply", "--state", tmp_path / "state")
    assert status == 2
    assert "only Maildirs and IMAP" in err


class Killed(BaseException):
    """Nothing catches this, and `apply` has no clean-up that touches the mailbox or the journal."""


def finish(account, *options):
    """A killed run and its repeat are two runs, which take an undo each."""
    while account.apply(*options)["run"]:
        pass


def killed_at(limit, account, *options):
    """Die at the `limit`th start or end of a change to the mailbox or the journal. Return if it came."""
    moments = count()

    def dying(function):
        def call(*arguments, **named):
            if next(moments) == limit:
                raise Killed
            result = function(*arguments, **named)
            if next(moments) == limit:
                raise Killed
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "BATCH", 3)
        commands = [(IMAPClient, name) for name in ("move", "copy", "delete_messages", "uid_expunge")]
        for owner, name in [(os, "rename"), (Journal, "add"), *commands]:
            patch.setattr(owner, name, dying(getattr(owner, name)))
        try:
            finish(account, *options)
        except Killed:
            return True
    return False


def survives_kills(account, limits):
    account.flag(account.ham[0], "\\Deleted")  # Any careless expunge would take this one.
    before, labels = account.contents(), account.sync()["labels"]
    junked = before | {one: [("Junk", set())] for one in account.spam}
    for limit in limits:
        for options, expected in (((), junked), (["--undo"], before)):
            assert killed_at(limit, account, *options)
            assert account.contents().keys() == before.keys()
            if limit % 2:
                assert account.sync()["labels"] == labels
            finish(account, *options)
            assert account.contents() == expected
    assert account.sync()["labels"] == labels


@pytest.mark.slow
def test_a_run_that_is_killed_loses_and_doubles_nothing(account):
    survives_kills(account, range(6))


@pytest.mark.slow
def test_so_too_on_a_server_without_move_or_condstore(on_server):
    require("dovecot")
    with running_dovecot(more="imap_capability = IMAP4rev1 UIDPLUS UNSELECT") as server:
        survives_kills(on_server(server).train(), (3, 4, 5, 7))


def test_a_rescue_after_a_killed_run_is_not_overridden(account):
    assert killed_at(3, account)  # The first move is made, and the journal does not know it.
    account.move(rescued := account.within("Junk")[0], "INBOX")
    account.apply()
    assert account.within("Junk") == [one for one in account.spam if one != rescued]
