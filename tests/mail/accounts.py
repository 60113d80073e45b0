"""A person's mailbox, as a Maildir or on a server, with what they can do to it in a mail reader."""

import os
import re
from collections import defaultdict
from contextlib import contextmanager
from itertools import count

from pipelines.mail_corpus import generate, mail, table

_LETTERS = {"\\Answered": "R", "\\Deleted": "T", "\\Flagged": "F", "\\Seen": "S"}


def id_of(raw):
    return re.search(rb"Message-ID: <(.*?)>", raw)[1].decode()


class Account:
    """Messages go by their Message-ID."""

    def __init__(self, folder):
        self.state, self.truth, self._seeds = folder / "state", {}, count(1)

    def receive(self, number, spam_share, folder="INBOX"):
        return self.add(generate(number, spam_share, seed=next(self._seeds)), folder)

    def add(self, messages, folder="INBOX"):
        for message in messages:
            self.truth[id_of(message.raw)] = message.is_spam
            self.deliver(message.raw, folder)
        return [id_of(message.raw) for message in messages]

    def train(self):
        """Leave 24 labelled messages in Archive, and 10 of ham and 6 of spam in the inbox."""
        given = self.receive(14, 0, "Archive") + self.receive(10, 1, "Archive")
        self.ham, self.spam = self.receive(10, 0), self.receive(6, 1)
        self.sync("--ham-cutoff", 0.5, "--spam-cutoff", 0.5)
        mail("label", self.state, "--ham", *given[:14], "--spam", *given[14:])
        self.sync()
        assert self.having("verdict", "spam") == {*given[14:], *self.spam}
        return self

    def sync(self, *options):
        return mail("sync", self.state, self.archive, *options)

    def apply(self, *options):
        return mail("apply", self.state, *options)

    def having(self, column, value):
        return {row["message_id"] for row in table("export", self.state) if row[column] == value}

    def labels(self, ids):
        found = {row["message_id"]: row["label"] for row in table("export", self.state)}
        return [found[one] for one in ids]

    def within(self, folder):
        return sorted(one for one, copies in self.contents().items() for at, _ in copies if at == folder)


class LocalAccount(Account):
    def __init__(self, folder):
        super().__init__(folder)
        self.archive = folder / "Maildir"

    def _made(self, folder):
        path = self.archive / ("" if folder == "INBOX" else f".{folder}")
        for part in ("cur", "new", "tmp"):
            (path / part).mkdir(parents=True, exist_ok=True)
        return path

    def deliver(self, raw, folder):
        self._made("INBOX")
        (self._made(folder) / "new" / f"{len(self.truth):05}.host").write_bytes(raw)

    def _files(self):
        return [path for part in ("cur", "new") for path in self.archive.glob(f"**/{part}/*")]

    def _path(self, one):
        return next(path for path in self._files() if id_of(path.read_bytes()) == one)

    def _flags(self, path):
        listed = path.parents[1] / "dovecot-keywords"
        lines = map(str.split, listed.read_text().splitlines() if listed.exists() else ())
        names = {chr(ord("a") + int(number)): word for number, word in lines}
        names |= {letter: flag for flag, letter in _LETTERS.items()}
        return {names[letter] for letter in path.name.partition(":2,")[2]}

    def _put(self, path, maildir, flags):
        listed = maildir / "dovecot-keywords"
        words = listed.read_text().split()[1::2] if listed.exists() else []
        if new := sorted(flags - {*_LETTERS, *words}):
            words += new
            listed.write_text("".join(f"{number} {word}\n" for number, word in enumerate(words)))
        letters = sorted(_LETTERS.get(flag) or chr(ord("a") + words.index(flag)) for flag in flags)
        os.rename(path, maildir / "cur" / f"{path.name.partition(':')[0]}:2,{''.join(letters)}")

    def move(self, one, folder):
        self._put(path := self._path(one), self._made(folder), self._flags(path))

    def flag(self, one, flag, on=True):
        flags = self._flags(path := self._path(one))
        self._put(path, path.parents[1], flags | {flag} if on else flags - {flag})

    def contents(self):
        found = defaultdict(list)
        for path in self._files():
            folder = "INBOX" if path.parents[1] == self.archive else path.parents[1].name[1:]
            found[id_of(path.read_bytes())].append((folder, self._flags(path)))
        return dict(found)


class ServerAccount(Account):
    _users = count()

    def __init__(self, folder, server):
        super().__init__(folder)
        self.server, self.user = server, f"user{next(self._users)}"
        self.archive, self.client = server.url(self.user), server.client(self.user)

    def _made(self, folder):
        if not self.client.folder_exists(folder):
            self.client.create_folder(folder)
        return folder

    def deliver(self, raw, folder):
        self.client.append(self._made(folder), raw)

    @contextmanager
    def _opened(self, one):
        for _, _, folder in self.client.list_folders():
            self.client.select_folder(folder)
            if uids := self.client.search(["HEADER", "Message-ID", f"<{one}>"]):
                yield uids[:1]
                self.client.unselect_folder()
                return

    def move(self, one, folder):
        with self._opened(one) as uids:
            self.client._imap.uid("MOVE", str(uids[0]), self._made(folder))

    def flag(self, one, flag, on=True):
        with self._opened(one) as uids:
            (self.client.add_flags if on else self.client.remove_flags)(uids, [flag])

    def contents(self):
        found = defaultdict(list)
        for _, _, folder in self.client.list_folders():
            self.client.select_folder(folder, readonly=True)
            for parts in self.client.fetch(self.client.search(), ["FLAGS", "BODY.PEEK[HEADER]"]).values():
                flags = {flag.decode() for flag in parts[b"FLAGS"]} - {"\\Recent"}
                found[id_of(parts[b"BODY[HEADER]"])].append((folder, flags))
            self.client.unselect_folder()
        return dict(found)
