import socket

import pytest
from imapclient import IMAPClient

from dtmpm.mail.imap import reading, session
from pipelines.mail_corpus import Mail, generate, mail, table
from pipelines.mail_server import PASSWORD, running_dovecot
from tests.programs import require

pytestmark = pytest.mark.slow


@pytest.fixture
def downloads(monkeypatch):
    """The UIDs of each request for bodies."""
    asked, bodies = [], reading._bodies
    monkeypatch.setattr(reading, "_bodies", lambda uids, client: asked.append(uids) or bodies(uids, client))
    return asked


def test_an_account_is_read_as_its_maildir_would_be_and_stays_unread(remote, local, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "SEARCHED_AT_ONCE", 4)
    large = Mail(b"Message-ID: <large>\nSubject: large\n\n" + b"0123456789\n" * 200_000, False)
    local.state = tmp_path / "local"
    for account in (remote, local):
        account.add([*generate(10), large])
        account.receive(2, 0, "Reçus 100%")
    before = remote.contents()
    remote.sync(), local.sync()
    assert remote.contents() == before
    assert mail("sync", remote.state, remote.archive, local.archive)["parsed"] == 0
    assert sorted(row["subject"] for row in table("export", remote.state)) == sorted(
        row["subject"] for row in table("export", local.state)
    )


def test_only_new_uids_are_downloaded_and_renumbering_loses_no_label(remote, downloads):
    ids = remote.receive(5, 0) + remote.receive(2, 0, "Work")
    remote.sync()
    source = next(row["source"] for row in table("export", remote.state) if row["message_id"] == ids[0])
    assert mail("label", remote.state, "--ham", source, f"{remote.archive}Work")["changed"] == 3
    remote.receive(1, 0)
    downloads.clear()
    assert (remote.sync()["new"], remote.sync()["relabeled"], downloads) == (1, False, [[6]])

    remote.client.rename_folder("Work", "Old")
    remote.client.create_folder("Work")
    for one in reversed(ids[5:]):
        remote.move(one, "Work")
    downloads.clear()
    summary = remote.sync()
    assert (summary["relabeled"], summary["labels"]["ham"], downloads) == (False, 3, [[1, 2]])
    rows = {row["message_id"]: row["source"] for row in table("export", remote.state)}
    assert rows[ids[6]] == f"{remote.archive}Work/;UID=1"


def test_the_servers_word_on_a_folder_counts(remote):
    (one,) = remote.receive(1, 0)
    remote.sync()
    remote.move(one, "Unwanted")
    assert remote.sync()["corrections"] == 1
    remote.sync()
    assert remote.labels([one]) == ["spam"]


@pytest.mark.parametrize("for_good", [False, True])
def test_a_dropped_connection_costs_no_download(remote, run, monkeypatch, for_good):
    remote.receive(6, 0)
    monkeypatch.setattr(reading, "FETCHED_AT_ONCE", 2)
    monkeypatch.setattr(session, "PAUSES", (0, 0))
    fetch, fetched, drops = IMAPClient.fetch, [], [3 if for_good else 1]

    def dropping(client, uids, parts):
        if uids[0] == 3 and drops[0]:
            drops[0] -= 1
            client.socket().shutdown(socket.SHUT_RDWR)
        found = fetch(client, uids, parts)
        fetched.extend(found)
        return found

    monkeypatch.setattr(IMAPClient, "fetch", dropping)
    if for_good:
        status, _, err = run("sync", "--state", remote.state, remote.archive)
        assert status == 1
        assert "Lost the connection" in err
    assert (remote.sync()["messages"], fetched) == (6, [1, 2, 3, 4, 5, 6])


def test_a_secret_comes_from_a_command_or_the_environment_and_is_never_kept(remote, run, monkeypatch):
    remote.receive(1, 0)
    monkeypatch.delenv("DTMPM_IMAP_PASSWORD")
    sync, said = ("sync", "--state", remote.state, "--traceback"), ""
    for arguments, expected, hint in [
        ([remote.archive], 2, "DTMPM_IMAP_PASSWORD"),
        ([remote.archive.replace("@", f":{PASSWORD}@")], 2, "with no password"),
        ([remote.archive, remote.server.url("other")], 2, "one IMAP account"),
        ([remote.archive, "--password-command", f"echo {PASSWORD}; false"], 1, "failed with status 1"),
        ([remote.archive, "--password-command", f"echo {PASSWORD}x"], 1, "refused the login"),
        ([f"{remote.archive}Typo", "--password-command", f"echo {PASSWORD}"], 2, "no folder Typo"),
        ([remote.archive, "--password-command", f"echo {PASSWORD}; echo a note"], 0, "1 new"),
        ([remote.archive, "--token-command", f"echo {PASSWORD}"], 0, "nothing new"),
    ]:
        status, out, err = run(*sync, *arguments)
        assert status == expected
        assert hint in out + err
        said += out + err
    stored = b"".join(path.read_bytes() for path in remote.state.rglob("*") if path.is_file())
    assert "word-of-the" not in said + stored.decode("latin-1")


def test_no_password_goes_to_a_server_that_is_not_trusted(tmp_path, run, monkeypatch):
    require("dovecot"), require("openssl")
    monkeypatch.setenv("DTMPM_IMAP_PASSWORD", PASSWORD)
    with running_dovecot(tls=True) as server:
        trust = ["--ca-file", server.certificate]
        for scheme, port in (("imaps", server.tls_port), ("imap", server.port)):
            for host, options in (("localhost", []), ("127.0.0.1", trust)):
                status, _, err = run(
                    "sync", "--state", tmp_path / "a", f"{scheme}://me@{host}:{port}/", *options
                )
                assert status == 1
                assert "is not trusted" in err
        assert "Login" not in (server.root / "log").read_text()
        for scheme, port in (("imaps", server.tls_port), ("imap", server.port)):
            assert (
                mail("sync", tmp_path / scheme, f"{scheme}://me@localhost:{port}/", *trust)["messages"] == 0
            )


def test_no_password_crosses_a_network_in_the_clear(remote, run, monkeypatch):
    monkeypatch.setattr(session, "_is_loopback", lambda address: False)
    status, _, err = run("sync", "--state", remote.state, remote.archive)
    assert status == 1
    assert "offers no TLS" in err


def test_a_server_that_refuses_plain_and_searches_for_keywords(remote, monkeypatch):
    answered, _ = remote.receive(2, 0)
    remote.flag(answered, "\\Answered")
    plain, search = IMAPClient.plain_login, IMAPClient.search
    monkeypatch.setenv("DTMPM_IMAP_PASSWORD", "ascii")
    monkeypatch.setattr(IMAPClient, "login", lambda client, user, _: plain(client, user, PASSWORD))
    monkeypatch.setattr(
        IMAPClient, "search", lambda client, terms: search(client, ["BAD"] if "KEYWORD" in terms else terms)
    )
    summary = remote.sync()
    assert (summary["messages"], summary["labels"]["ham"], summary["problems"]) == (2, 1, {})


def test_a_keyword_that_would_not_last_is_not_set(remote, run, monkeypatch):
    (one,) = remote.receive(1, 1)
    remote.sync()
    mail("label", remote.state, "--spam", one)
    select, lasting = IMAPClient.select_folder, {b"PERMANENTFLAGS": (b"\\Seen",)}
    monkeypatch.setattr(
        IMAPClient, "select_folder", lambda *given, **named: select(*given, **named) | lasting
    )
    status, _, err = run("apply", "--state", remote.state, "--by", "keyword")
    assert (status, remote.contents()[one]) == (1, [("INBOX", set())])
    assert "keeps no keywords" in err


def test_a_shared_folder_gets_no_mail_and_a_new_junk_folder_is_subscribed(remote, monkeypatch):
    (one,) = remote.receive(1, 1)
    remote.client.create_folder("Team")
    remote.client.create_folder("Team/Spam")
    monkeypatch.setattr(IMAPClient, "namespace", lambda _: ([("", "/")], None, [("Team/", "/")]))
    remote.sync("--role", "junk", "Team/Spam")
    mail("label", remote.state, "--spam", one)
    remote.apply()
    assert remote.within("Junk") == [one]
    assert [name for *_, name in remote.client.list_sub_folders()] == ["Junk"]
