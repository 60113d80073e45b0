"""Serve a project's page on loopback."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, get_args

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from dtmpm.errors import InputError, Remedy
from dtmpm.labeling.project.desk import ConflictError
from dtmpm.labeling.project.folder import EXPORTS, Workspace
from dtmpm.web.api import Api
from dtmpm.web.background import Background
from dtmpm.web.guards import Guard, refusal
from dtmpm.web.messages import REPORT, ExportName
from dtmpm.web.requests import read_arguments
from dtmpm.web.worker import Explain

HOST = "127.0.0.1"
USUAL_PORT = 8765

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# The report has styles and pictures of its own, and is kept from the page's origin.
_REPORT_POLICY = (
    "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
)


class Page(NamedTuple):
    """`url` is for people, and `ticket_url` for starting a browser. `server.run([listener])` serves them."""

    url: str
    ticket_url: str
    server: uvicorn.Server
    listener: socket.socket


def listen(port: int | None) -> socket.socket:
    """Without a port, take the usual one or else any that is free."""
    try:
        listener = socket.create_server((HOST, USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        reason = (
            os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "it is out of range"
        )
        raise InputError(
            f"Cannot use port {port}: {reason}.", Remedy("port", "0", "for any free one")
        ) from None
    # Otherwise the body of each answer waits some 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def open_page(
    space: Workspace, listener: socket.socket, explain: Explain, annotator: str = ""
) -> Iterator[Page]:
    """`explain` words a failure. The worker starts on the first rows at once, and ends with the block."""
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    _ = space.dataset  # Rows that cannot be opened are better reported in the terminal.
    with closing(Background(space, explain)) as background:
        background.nudge()
        config = uvicorn.Config(
            Guard(_application(space, Api(space, background, annotator), token, explain), token, ticket),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        root = f"http://{HOST}:{listener.getsockname()[1]}"
        yield Page(f"{root}/{token}/", f"{root}/{ticket}", uvicorn.Server(config), listener)


def _application(space: Workspace, api: Api, token: str, explain: Explain) -> Starlette:
    own_files = {file.name: file for file in _STATIC.iterdir() if file.suffix in _TYPES}

    async def static(request: Request) -> Response:
        if (file := own_files.get(request.path_params.get("name", "index.html"))) is None:
            raise HTTPException(404)
        return FileResponse(file, media_type=_TYPES[file.suffix])

    async def exported(request: Request) -> Response:
        name = request.path_params["name"]
        path = space.path(EXPORTS, name)
        if name not in get_args(ExportName) or os.path.islink(path) or not os.path.isfile(path):
            raise HTTPException(404)
        if name == REPORT:
            return FileResponse(
                path, media_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY}
            )
        return FileResponse(path, media_type="application/octet-stream", filename=name)

    async def call(request: Request) -> Response:
        name = request.path_params["name"]
        if name.startswith("_") or name not in vars(Api):
            raise HTTPException(404)
        method = getattr(api, name)
        try:
            return JSONResponse(await run_in_threadpool(method, **await read_arguments(request, method)))
        except HTTPException:
            raise
        except ClientDisconnect:
            return refusal(400, "The request was cut short.")
        except Exception as error:
            status = (
                409 if isinstance(error, ConflictError) else 400 if isinstance(error, InputError) else 500
            )
            return refusal(status, explain(error))

    async def refused(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        return refusal(error.status_code, error.detail)

    routes = [
        Route(f"/{token}/", static),
        Route(f"/{token}/{{name}}", static),
        Route(f"/{token}/{EXPORTS}/{{name}}", exported),
        Route(f"/{token}/api/{{name}}", call, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refused})
