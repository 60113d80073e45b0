"""One logged-in connection, made again when it drops."""

import ipaddress
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError, ProtocolError

from dtmpm.errors import InputError, JobError
from dtmpm.mail.imap.account import Account, Credentials

T = TypeVar("T")

DROPPED = (OSError, IMAPClientAbortError, ProtocolError)
PAUSES = (0, 1, 4, 15)  # Seconds before each new attempt.

_TIMEOUT_SECONDS = 60


class ImapSession:
    def __init__(self, account: Account, credentials: Credentials, ca_file: str | None) -> None:
        self.account = account
        self._secret, self._is_token = credentials.secret()
        try:
            self._tls = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise InputError(
                f"--ca-file {ca_file} holds no certificate that can be read ({error})."
            ) from None
        self._client: IMAPClient | None = None
        self._selected: tuple[str, bool] | None = None
        self._opened: dict[bytes, Any] = {}
        try:
            self._connect()
        except (*DROPPED, IMAPClientError) as error:
            raise JobError(f"Cannot reach {account.url} ({self.told(error)}).") from None

    def close(self) -> None:
        """Log out. The CLOSE command is never sent, since it would expunge."""
        if self._client is not None:
            with suppress(*DROPPED, IMAPClientError):
                self._client.logout()
        self._drop()

    def told(self, error: BaseException) -> str:
        """Return what went wrong. A server may repeat what it was sent."""
        return (str(error) or type(error).__name__).replace(self._secret, "***")

    def ask(self, request: Callable[[IMAPClient], T]) -> T:
        """Make a request that does no harm if it is made twice."""
        for pause in (*PAUSES, None):
            try:
                return request(self._client or self._connect())
            except DROPPED as error:
                self._drop()
                if pause is None:
                    raise self._lost(error) from None
                time.sleep(pause)
        raise AssertionError

    def once(self, request: Callable[[IMAPClient], T]) -> T:
        """Make a request on the connection, and in the folder, that the last one used."""
        assert self._client is not None
        try:
            return request(self._client)
        except DROPPED as error:
            self._drop()
            raise self._lost(error) from None

    def enter(self, folder: str, *, writing: bool = False) -> int:
        """Open a folder, from inside a request, and return its UIDVALIDITY."""
        assert self._client is not None
        if self._selected != (folder, writing):
            self._selected = None
            self._opened = self._client.select_folder(folder, readonly=not writing)
            self._selected = folder, writing
        return self._opened[b"UIDVALIDITY"]

    def keeps(self, keyword: str) -> bool:
        """Whether a keyword outlasts the connection, in the folder that is open for writing."""
        lasting = {flag.lower() for flag in self._opened.get(b"PERMANENTFLAGS", [b"\\*"])}
        return not lasting.isdisjoint([b"\\*", keyword.lower().encode()])

    def namespaces(self) -> tuple[list[str], list[str]]:
        """Return how the names of the user's own folders begin, and how those of other people's do."""
        try:
            found = self.ask(lambda client: client.has_capability("NAMESPACE") and client.namespace())
        except IMAPClientError:
            found = None
        own, others, shared = ([prefix for prefix, _ in kind or ()] for kind in found or [()] * 3)
        return own or [""], others + shared

    def leave(self) -> None:
        """A server may give a stale view of the open folder, so the next request opens it again."""
        if self._selected and self._client is not None:
            try:
                self._client.unselect_folder() if self._client.has_capability(
                    "UNSELECT"
                ) else self._client.noop()
            except (*DROPPED, IMAPClientError):
                self._drop()
        self._selected = None

    def _lost(self, error: BaseException) -> JobError:
        return JobError(f"Lost the connection to {self.account.url} ({self.told(error)}). Run this again.")

    def _drop(self) -> None:
        if self._client is not None:
            with suppress(*DROPPED):
                self._client.shutdown()
        self._client = self._selected = None

    def _connect(self) -> IMAPClient:
        account, is_implicit = self.account, self.account.scheme == "imaps"
        try:
            self._client = client = IMAPClient(
                account.host, account.port, ssl=is_implicit, ssl_context=self._tls, timeout=_TIMEOUT_SECONDS
            )
            if not is_implicit and client.has_capability("STARTTLS"):
                client.starttls(self._tls)
            elif not is_implicit and not _is_loopback(client.socket().getpeername()[0]):
                raise JobError(f"{account.url} offers no TLS, so no password was sent. Try imaps://.")
            self._log_in(client)
        except BaseException as error:
            self._drop()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise JobError(
                    f"The certificate of {account.host} is not trusted ({error.verify_message}), so no "
                    "password was sent. For a private authority, pass --ca-file."
                ) from None
            if isinstance(error, LoginError):
                raise JobError(f"{account.url} refused the login ({self.told(error)}).") from None
            raise
        return client

    def _log_in(self, client: IMAPClient) -> None:
        user = self.account.user
        is_ascii = (user + self._secret).isascii() and (user + self._secret).isprintable()
        if self._is_token and client.has_capability("AUTH=XOAUTH2"):
            client.oauth2_login(user, self._secret)
        elif self._is_token:
            client.oauthbearer_login(user, self._secret)
        elif client.has_capability("AUTH=PLAIN"):
            try:
                client.plain_login(user, self._secret)
            except LoginError as refusal:  # iCloud offers PLAIN, and may take only LOGIN.
                if not is_ascii or client.has_capability("LOGINDISABLED"):
                    raise
                try:
                    client.login(user, self._secret)
                except (*DROPPED, IMAPClientError):
                    raise refusal from None
        elif is_ascii:
            client.login(user, self._secret)
        else:
            raise LoginError("the server takes only ASCII names and passwords")


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.partition("%")[0]).is_loopback
