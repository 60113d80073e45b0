"""Change an IMAP mailbox. Only messages that are named by their UID are ever expunged."""

from collections.abc import Sequence

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientError

from dtmpm.errors import JobError
from dtmpm.mail.apply.plan import Step
from dtmpm.mail.imap.account import parse_url
from dtmpm.mail.imap.reading import marks_of
from dtmpm.mail.imap.session import ImapSession
from dtmpm.mail.journal import COPIED, MARK, MOVE, Action
from dtmpm.mail.marks import JUNK_FLAG, JUNK_KEYWORD, UNTOUCHED


def junk_to_create(session: ImapSession) -> str:
    """Return the URL of a new Junk folder. Some servers keep all of a user's folders under INBOX."""
    return session.account.url_of(f"{session.namespaces()[0][0]}Junk")


def unchanged(session: ImapSession, steps: Sequence[Step]) -> list[Step]:
    """Open the folder of these like steps, and return those whose message is there with the same marks."""
    first = steps[0].action

    def look(client: IMAPClient) -> dict:
        if first.kind == MOVE:
            if not (client.has_capability("MOVE") or client.has_capability("UIDPLUS")):
                raise JobError(
                    f"{session.account.url} cannot move a message without expunging others. "
                    "Pass --by keyword."
                )
            if not client.folder_exists(target := parse_url(first.target)[1]):
                client.create_folder(target)
                client.subscribe_folder(target)
        if session.enter(parse_url(first.folder)[1], writing=True) != first.stamp:
            return {}
        if first.kind == MARK and not session.keeps(JUNK_FLAG):
            raise JobError(
                f"{first.folder} keeps no keywords, so nothing was tagged. Leave out --by keyword."
            )
        return client.get_flags([step.action.uid for step in steps])

    session.leave()
    try:
        flags = session.ask(look)
    except IMAPClientError as error:
        raise _refused(session, first, error) from None
    now = {uid: marks_of(found) for uid, found in flags.items()}
    return [step for step in steps if now.get(step.action.uid) == step.place.marks & ~UNTOUCHED]


def carry_out(session: ImapSession, actions: Sequence[Action]) -> list[Action]:
    """Do like actions that were just found `unchanged`, and return those that took effect."""
    first, uids = actions[0], [action.uid for action in actions]

    def act(client: IMAPClient) -> list[Action]:
        if first.kind == MARK:
            client.add_flags(uids, [JUNK_FLAG], silent=True)
            if not any(marks_of(flags) & JUNK_KEYWORD for flags in client.get_flags(uids).values()):
                raise IMAPClientError("it keeps no keywords")
        elif first.kind != MOVE:
            client.remove_flags(uids, [JUNK_FLAG], silent=True)
        elif first.status != COPIED and client.has_capability("MOVE"):
            client.move(uids, parse_url(first.target)[1])
        else:
            if first.status != COPIED:
                client.copy(uids, parse_url(first.target)[1])
            client.delete_messages(uids, silent=True)
            client.uid_expunge(uids)
        return list(actions)

    try:
        return session.once(act)
    except IMAPClientError as error:
        raise _refused(session, first, error) from None


def _refused(session: ImapSession, action: Action, error: Exception) -> JobError:
    return JobError(f"The server refused to change {action.folder} ({session.told(error)}).")
