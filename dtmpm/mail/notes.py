"""What `classify` and `suggest` said of messages, for later commands to remember.

They take no lock and must never fail for this, so a note is one small append that may be lost.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

from dtmpm.files import replacing
from dtmpm.mail.identity import KEY_BYTES

CLASSIFIED, SUGGESTED_NOTES = "classified.log", "suggested.log"

_RECORD_BYTES = KEY_BYTES + 1
_KEPT_RECORDS = 50_000


def add_notes(folder: str, name: str, codes: Mapping[bytes, int]) -> None:
    with suppress(OSError):
        descriptor = os.open(os.path.join(folder, name), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(descriptor, "wb", buffering=0) as file:
            padding = bytes(-os.fstat(descriptor).st_size % _RECORD_BYTES)  # After a write to a full disk.
            file.write(padding + b"".join(key + bytes([code]) for key, code in codes.items()))


def read_notes(folder: str, name: str) -> dict[bytes, int]:
    """Return the first note on each message, and forget the oldest if there are many. Needs the lock."""
    try:
        with open(path := os.path.join(folder, name), "rb") as file:
            content = file.read()
    except FileNotFoundError:
        return {}
    starts = range(0, len(content) - KEY_BYTES, _RECORD_BYTES)
    if len(starts) > 2 * _KEPT_RECORDS:
        with replacing(path) as kept:
            kept.write(content[starts[-_KEPT_RECORDS] :])
    return {content[start : start + KEY_BYTES]: content[start + KEY_BYTES] for start in reversed(starts)}
