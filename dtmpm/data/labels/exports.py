"""Labels as labelling tools and language models write them: in lists, dressed up, joined or rejected."""

import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dtmpm.core.arrays import Mask
from dtmpm.data.readers.columns import Words, as_text
from dtmpm.data.readers.spelling import BLANKS, as_number, name_key, quoted, value_key
from dtmpm.errors import InputError, Remedy

_HEADING = r"(?:final |predicted )?(?:labels?|class|category|answer|classification|prediction|output|choices)"
_WRAPPERS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(?P<mark>\*{1,3}|`{1,2})(?P<inner>[^*`]*\w[^*`]*)(?P=mark)\.?",
        r"```(?:\w*\n)?(?P<inner>[^`]+)```",
        r"(?P<mark>[\"'])(?P<inner>(?:(?!(?P=mark)).)+)(?P=mark)\.?",
        r"[\u201c\u2018](?P<inner>[^\u201c\u201d\u2018]+)[\u201d\u2019]\.?",
        rf"\**{_HEADING}(?:\**:\s|:\*+\s)(?P<inner>.+)",
        rf"the {_HEADING} is:? (?P<inner>.+)",
        rf"<(?P<mark>{_HEADING})>(?P<inner>[^<]+)</(?P=mark)>",
        rf"\{{\s*[\"']{_HEADING}[\"']\s*:(?P<inner>[^:]+)\}}",
    )
]
_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|\((\s*['\"].*|.*,|)\)", re.DOTALL)
_ITEM = re.compile(r"""\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,\[\]{}"':]+)\s*,?""")
_TOOLS_JOINT = re.compile(r"[#|;\n]")
_ANY_JOINT = re.compile(r"[#|;\n,/+&]| and ")
_LONGEST = 1000  # A longer cell is prose, and no dressed label.

_UPHELD, _REJECTED = {"accept", "submitted"}, {"reject", "ignore", "discarded", "draft"}


class SeveralLabels(InputError):
    """A row has more than one label."""

    @classmethod
    def at(cls, where: str, shown: str, *remedies: Remedy) -> "SeveralLabels":
        return cls(
            f"{where} gives a row several labels: {quoted(shown)}. A row has one class here, so keep one, "
            "or make a column of yes and no for each label and fit them one by one.",
            *remedies,
        )


def _items(spelling: str) -> list[str] | None:
    """Return the different items of a list as JSON, Python, NumPy or SQL prints it."""
    if len(spelling) > _LONGEST or not (found := _LIST.fullmatch(spelling)):
        return None
    inner = found[found.lastindex or 0].strip()
    if _ITEM.sub("", inner):
        return None
    return list(dict.fromkeys(_unescaped(item.strip()) for item in _ITEM.findall(inner)))


def _unescaped(item: str) -> str:
    try:
        return json.loads(item) if item.startswith('"') else item
    except ValueError:
        return item


@lru_cache(4096)
def bare(spelling: str) -> str:
    """Take off what was put round a label.

    >>> [bare(cell) for cell in ("['spam']", "[]", "**Label:** `spam`", '{"choices": ["spam"]}', "***", "A*")]
    ['spam', '', 'spam', 'spam', '***', 'A*']
    """
    text = spelling.strip()
    if (items := _items(text)) is not None and len(items) < 2:
        return bare(items[0]) if items else ""
    for wrapper in _WRAPPERS if len(text) <= _LONGEST else ():
        if found := wrapper.fullmatch(text):
            return bare(found["inner"].strip())
    return spelling


def bare_key(spelling: str) -> str:
    return value_key(bare(spelling))


def require_single(where: str, spellings: Iterable[str], classes: Collection[str], remedy: Remedy) -> None:
    """Refuse a list of labels, or labels that are joined. `classes` holds the keys of all the labels."""
    lists = {spelling: items for spelling in spellings if (items := _items(spelling))}
    are_ranges = all(
        len(items) == 2 and '"' not in spelling and None not in map(as_number, items)
        for spelling, items in lists.items()
    ) and not any(value_key(item) in classes for items in lists.values() for item in items)
    orders: dict[frozenset[str], list[str]] = {}
    for spelling in spellings:
        parts = [bare_key(part.strip()) for part in _ANY_JOINT.split(spelling)]
        is_joined = len(set(parts)) > 1 and all(parts)
        known = [part in classes for part in parts]
        if (spelling in lists and not are_ranges) or (
            is_joined
            and (
                all(known)
                or (any(known) and _TOOLS_JOINT.search(spelling))
                or (_TOOLS_JOINT.search(spelling) and orders.setdefault(frozenset(parts), parts) != parts)
            )
        ):
            raise SeveralLabels.at(where, spelling, remedy)


def only_label(value: Any, where: str) -> Any:
    """Return the label in a list, or None for an empty one."""
    if isinstance(value, dict):
        raise InputError(f"{where} holds records, not classes: {quoted(str(value))}. Give one class a row.")
    if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
        return value
    items = value.tolist() if isinstance(value, np.ndarray) else value
    labels = list(dict.fromkeys(only_label(item, where) for item in items if item is not None))
    if len(labels) > 1:
        raise SeveralLabels.at(where, str(items))
    return labels[0] if labels else None


def unlisted(column: pa.Array, name: str) -> pa.Array:
    """Return a column of lists as one of single labels."""
    if not pa.types.is_nested(column.type):
        return column
    where = f"Column {quoted(name)}"
    return pa.array([only_label(value, where) for value in column.to_pylist()])


def verdict_column(names: Iterable[str], label: str) -> str | None:
    """Return the column in which Prodigy or Argilla would say whether a label stands."""
    keys = {"answer", f"{name_key(label)}.status"} - {name_key(label)}
    return next((name for name in names if name_key(name) in keys), None)


def rejected(labels: pa.Array, verdicts: pa.Array) -> Mask:
    """Return the labels that were turned down. Other words, or few labels, show a column of the data."""
    try:
        verdicts = unlisted(verdicts, "")
    except InputError:
        return np.zeros(len(labels), bool)
    codes, spellings = Words.of(verdicts)
    keys = []
    for spelling in spellings:
        keys.append(key := bare_key(spelling.as_py()))
        if key not in BLANKS | _UPHELD | _REJECTED:
            return np.zeros(len(labels), bool)
    is_judged = ~np.isin(keys, list(BLANKS))[codes]
    has_label = pc.not_equal(as_text(labels), "").to_numpy(zero_copy_only=False)
    if 2 * has_label[is_judged].sum() <= is_judged.sum():
        return np.zeros(len(labels), bool)
    return np.isin(keys, list(_REJECTED))[codes] & has_label
