"""Read a request's JSON, and check it against the annotations of the function that will answer it."""

import inspect
import json
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_args, get_origin

from starlette.exceptions import HTTPException
from starlette.requests import Request

MAX_BYTES = 2**16

_MAX_TEXT = 2_000  # The longest is the description of a class.
_MAX_NUMBER = 2**53


async def read_arguments(request: Request, function: Callable[..., Any]) -> dict[str, Any]:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "The request must be application/json.")
    too_large = HTTPException(413, f"A request may have {MAX_BYTES:,} bytes at most.")
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        raise too_large
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_BYTES:
            raise too_large
    try:
        values = json.loads(body)
    except (ValueError, RecursionError):
        raise HTTPException(400, "The request is not valid JSON.") from None
    if not isinstance(values, dict):
        raise HTTPException(400, "The request must be a JSON object.")
    parameters = _signature(function).parameters
    for name in [*parameters, *values]:
        if name not in parameters:
            raise HTTPException(400, f"The request has a field that is not known here: {name[:40]!r}.")
        if name not in values and parameters[name].default is inspect.Parameter.empty:
            raise HTTPException(400, f"The request lacks the field {name!r}.")
        if name in values and not fits(values[name], parameters[name].annotation):
            raise HTTPException(400, f"The field {name!r} has the wrong type, or is out of range.")
    return values


_signature = cache(inspect.signature)


def fits(value: Any, kind: Any) -> bool:
    """Numbers may not be negative, and text must be short and valid Unicode.

    >>> fits([["a", None]], list[tuple[str, int | None]])
    True
    >>> fits(True, int), fits(-1, int), fits("\\ud800", str)
    (False, False, False)
    """
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return value in parts
    if origin is list:
        return isinstance(value, list) and all(fits(item, parts[0]) for item in value)
    if origin is tuple:
        return isinstance(value, list) and len(value) == len(parts) and all(map(fits, value, parts))
    if origin is not None:  # A union.
        return any(fits(value, part) for part in parts)
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < _MAX_NUMBER
    if kind is str and isinstance(value, str):
        return (
            len(value) <= _MAX_TEXT and "\0" not in value and value.encode(errors="replace").decode() == value
        )
    return type(value) is kind
