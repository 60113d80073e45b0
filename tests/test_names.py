"""A class's name says which class it is, in a traceback, a search or a conversation."""

import re
from collections import defaultdict
from pathlib import Path

import dtmpm

PACKAGE = Path(dtmpm.__file__).parent


def test_no_two_classes_share_a_name():
    places = defaultdict(list)
    for path in sorted(PACKAGE.rglob("*.py")):
        for name in re.findall(r"^ *class (\w+)[(:]", path.read_text(encoding="utf-8"), re.MULTILINE):
            places[name].append(str(path.relative_to(PACKAGE)))
    assert "Model" in places
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}
