"""Checks that the learners' settings share."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from dtmpm.errors import SettingError


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingError(name, f"must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise SettingError(name, f"must be a whole number of at least {least}, not {value!r}.")


def require_number(
    name: str, value: Any, *, zero: bool = False, below: float = math.inf, words: Collection[str] = ()
) -> None:
    """Accept one of `words`, or a number above zero (with `zero`, from zero) and under `below`."""
    if isinstance(value, str) and value in words:
        return
    if (
        isinstance(value, Real)
        and not isinstance(value, bool)
        and 0 <= float(value) < below
        and (zero or value)
    ):
        return
    bounds = ("of 0 or more" if zero else "above 0") + ("" if below == math.inf else f" and below {below:g}")
    raise SettingError(
        name, f"must be {' or '.join([f'a number {bounds}', *map(repr, words)])}, not {value!r}."
    )
