"""Look at the whole archive, on disk and on its server, without changing it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dtmpm.mail.catalog import Catalog, Contents
from dtmpm.mail.folders import is_remote
from dtmpm.mail.imap.account import Credentials, only_account
from dtmpm.mail.state import State

if TYPE_CHECKING:
    from dtmpm.mail.imap.reading import AccountReader, Keep
    from dtmpm.mail.imap.session import ImapSession


@dataclass(frozen=True)
class ServerView:
    """The account's folders by URL: their contents, their names and roles, and why some were not read."""

    contents: dict[str, Contents] = field(default_factory=dict)
    folders: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


@contextmanager
def logged_in(state: State, credentials: Credentials) -> Iterator["ImapSession | None"]:
    if (account := only_account(state.manifest.archives)) is None:
        yield None
        return
    from dtmpm.mail.imap.session import ImapSession

    with closing(ImapSession(account, credentials, state.manifest.ca_file)) as session:
        yield session


def account_reader(state: State, session: "ImapSession", catalog: Catalog, keep: "Keep") -> "AccountReader":
    from dtmpm.mail.imap.reading import AccountReader

    known = {**catalog.files, **Catalog.from_arrays(state.read("downloaded")).files}
    return AccountReader(session, {url: found for url, found in known.items() if is_remote(url)}, keep)


def view_server(state: State, reader: "AccountReader") -> ServerView:
    folders = reader.folders(list(filter(is_remote, state.manifest.archives)))
    return ServerView(reader.read(list(folders)), folders, reader.problems)
