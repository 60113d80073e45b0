"""What every request must pass, and the headers that every answer carries."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since the near end of an SSH tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refusal(status: int, problem: str) -> Response:
    return JSONResponse({"problem": problem.encode(errors="replace").decode()}, status)


class Guard:
    """The token is the first part of every path. A cookie would go to every other port of this host too.

    A `ticket` leads to the token once. It is for starting a browser, whose command line others can read.
    """

    def __init__(self, app: ASGIApp, token: str, ticket: str | None = None) -> None:
        self._app, self._token, self._ticket = app, token, ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (self._stop(scope) or self._app)(scope, receive, with_headers)

    def _stop(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return refusal(
                403, "This page answers only as 127.0.0.1 or localhost. From afar, use an SSH tunnel."
            )
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return refusal(403, "Requests from other sites are refused.")
        given, slash, _ = scope["path"].removeprefix("/").partition("/")
        if _same(given, self._token):
            return None if slash else RedirectResponse(f"/{self._token}/")
        if self._ticket and _same(given, self._ticket):
            self._ticket = None
            return RedirectResponse(f"/{self._token}/")
        problem = "This address lacks the page's token. Open the link that `dtmpm label` printed."
        return PlainTextResponse(problem, 403) if scope["method"] == "GET" else refusal(403, problem)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
