import io
import shutil
import sys

import pytest

from dtmpm.cli.main import main
from pipelines.mail_corpus import deliver, generate, give_labels, mail, table
from pipelines.mail_server import PASSWORD, running_dovecot
from tests.mail.accounts import LocalAccount, ServerAccount
from tests.programs import require


class Mailbox:
    """A Maildir of made-up mail and its state folder, driven through the command line."""

    def __init__(self, folder):
        self.folder, self.maildir, self.state = folder, folder / "Maildir", folder / "state"
        self.truth = {}

    def deliver(self, messages, subfolder=""):
        added = deliver(self.maildir / subfolder, messages, len(self.truth))
        self.truth.update(added)
        return list(added)

    def sync(self, *options):
        return mail("sync", self.state, self.maildir, *options)

    def label(self, *options):
        return mail("label", self.state, *options)

    def rows(self, *options):
        return {row["source"]: row for row in table("export", self.state, *options)}

    def unlabeled(self, verdict):
        return [path for path, row in self.rows().items() if row["verdict"] == verdict and not row["label"]]

    def move(self, path, subfolder):
        deliver(self.maildir / subfolder, [])
        return shutil.move(path, self.maildir / subfolder / "cur")

    def error(self):
        rows = self.rows()
        return sum(
            (float(row["spam_probability"]) > 0.5) != self.truth[path] for path, row in rows.items()
        ) / len(rows)


@pytest.fixture
def empty(tmp_path):
    box = Mailbox(tmp_path)
    box.deliver([])
    return box


@pytest.fixture
def box(empty):
    """120 messages, 30 of them labelled, at generation 1."""
    give_labels(empty.state, empty.truth, empty.deliver(generate(120))[:30])
    empty.sync()
    return empty


@pytest.fixture
def run(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(["mail", *map(str, arguments)]), *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def dovecot():
    require("dovecot")
    with running_dovecot() as server:
        yield server


@pytest.fixture
def on_server(tmp_path, monkeypatch):
    """Makes an empty account on a server."""
    monkeypatch.setenv("DTMPM_IMAP_PASSWORD", PASSWORD)
    made = []
    yield lambda server: made.append(ServerAccount(tmp_path, server)) or made[-1]
    for account in made:
        account.client.shutdown()


@pytest.fixture
def local(tmp_path):
    return LocalAccount(tmp_path)


@pytest.fixture
def remote(on_server, dovecot):
    return on_server(dovecot)


@pytest.fixture(params=["local", pytest.param("remote", marks=pytest.mark.slow)])
def account(request):
    """A Maildir, and an IMAP account, with a model."""
    return request.getfixturevalue(request.param).train()
