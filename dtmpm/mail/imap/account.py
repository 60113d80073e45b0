"""Whose mailbox a URL names, and where the secret that opens it comes from."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote, unquote

from dtmpm.errors import InputError, JobError
from dtmpm.mail.folders import is_remote

_URL = re.compile(
    r"(?is)(imaps?)://([^/:]+)@([\w.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?(?:/(.*?))?/?",
)
_PORTS = {"imap": 143, "imaps": 993}
_COMMAND_SECONDS = 120  # Long enough to type the passphrase of a password store.


@dataclass(frozen=True)
class Account:
    scheme: str
    user: str
    host: str
    port: int

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port == _PORTS[self.scheme] else f":{self.port}"
        return f"{self.scheme}://{quote(self.user, safe='@+')}@{host}{port}/"

    def url_of(self, folder: str) -> str:
        return self.url + folder.replace("%", "%25")


def parse_url(url: str) -> tuple[Account, str]:
    """Return the account and the folder, which is empty for all of them.

    >>> account, folder = parse_url("imaps://me@example.org@Mail.example.org:993/Junk%20Mail")
    >>> account.url, folder
    ('imaps://me@example.org@mail.example.org/', 'Junk Mail')
    """
    found = _URL.fullmatch(url)
    if found is None or int(found[4] or 0) > 65_535:
        # The URL is not repeated, since it may hold a password.
        raise InputError(
            "Write an IMAP account as imaps://USER@HOST[:PORT]/[FOLDER], with no password. "
            "That comes from DTMPM_IMAP_PASSWORD or --password-command."
        )
    scheme, folder = found[1].lower(), unquote(found[5] or "")
    account = Account(
        scheme, unquote(found[2]), found[3].strip("[]").lower(), int(found[4] or _PORTS[scheme])
    )
    return account, "INBOX" if folder.upper() == "INBOX" else folder


def normal_url(url: str) -> str:
    account, folder = parse_url(url)
    return account.url_of(folder)


def only_account(archives: Iterable[str]) -> Account | None:
    accounts = {parse_url(url)[0] for url in archives if is_remote(url)}
    if len(accounts) > 1:  # Or one's password would be sent to the other.
        raise InputError("A state holds one IMAP account. Give each account a --state of its own.")
    return next(iter(accounts), None)


@dataclass(frozen=True, repr=False)
class Credentials:
    """Commands that print the secret. Neither is ever stored, since it may hold the secret itself."""

    password_command: str | None = None
    token_command: str | None = None

    def secret(self) -> tuple[str, bool]:
        """Return the secret, and whether it is an OAuth token."""
        for command, is_token in ((self.token_command, True), (self.password_command, False)):
            if command:
                return _output_of(command), is_token
        for name, is_token in (("DTMPM_IMAP_TOKEN", True), ("DTMPM_IMAP_PASSWORD", False)):
            if command := os.environ.get(f"{name}_COMMAND"):
                return _output_of(command), is_token
            if secret := os.environ.get(name):
                return secret, is_token
        raise InputError(
            "The IMAP server needs a password: set DTMPM_IMAP_PASSWORD or pass --password-command. "
            "For OAuth, set DTMPM_IMAP_TOKEN or pass --token-command."
        )


def _output_of(command: str) -> str:
    """Return the first line that a command prints, as password stores put notes on the others."""
    import subprocess  # Late, as a sync of nothing new counts every import.

    try:
        done = subprocess.run(command, shell=True, stdout=subprocess.PIPE, timeout=_COMMAND_SECONDS)
    except subprocess.TimeoutExpired:
        raise JobError(f"The command for the IMAP secret took over {_COMMAND_SECONDS} seconds.") from None
    lines = done.stdout.decode(errors="replace").splitlines()
    if done.returncode or not lines or not lines[0]:
        outcome = f"failed with status {done.returncode}" if done.returncode else "printed nothing"
        raise JobError(f"The command for the IMAP secret {outcome}.")
    return lines[0]
