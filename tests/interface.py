"""What the manual lets programs rely on. `python -m tests.interface` prints it, to keep at a release."""

import argparse
import inspect
import json
import re
from pathlib import Path

import dtmpm
from dtmpm.cli.main import build_parser

# The manual promises these by saying that the estimators follow scikit-learn.
SKLEARN = {"predict_proba", "split", "get_n_splits"}


def describe():
    return {**_names(), **_commands("dtmpm", build_parser())}


def documented(interface):
    """Keep the names that the manual shows as code. The others are free to change."""
    root = Path(__file__).parents[1]
    manual = "".join(page.read_text() for page in [root / "README.md", *root.glob("docs/*.md")])
    shown = SKLEARN | set(re.findall(r"[\w-]+", " ".join(re.findall(r"(?s)```.*?```|`.*?`", manual))))

    def is_shown(name):
        return shown.issuperset(re.split("[ .]", name))

    return {
        name: {part: value for part, value in parts.items() if is_shown(part)}
        for name, parts in interface.items()
        if is_shown(name)
    }


def _names():
    found = {}
    for name in dtmpm.__all__:
        value = getattr(dtmpm, name)
        is_class = inspect.isclass(value)
        if is_class and issubclass(value, Exception):
            found[name] = {base.__name__: "base" for base in value.__mro__}
            continue
        found[name] = _parameters(value)
        # What scikit-learn's base classes add changes with its version.
        own = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith("dtmpm")]
        for member in {member for base in own for member in vars(base) if not member.startswith("_")}:
            attribute = getattr(value, member)
            if inspect.isfunction(attribute) and not member.endswith("_request"):
                found[f"{name}.{member}"] = _parameters(attribute)
            elif isinstance(attribute, property):
                found[f"{name}.{member}"] = {}
    return found


def _parameters(function):
    return {
        name: f"{'keyword' if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else at}"
        + ("" if each.default is each.empty else f", default {each.default!r}")
        for at, (name, each) in enumerate(inspect.signature(function).parameters.items())
    }


def _commands(name, parser):
    found = {name: {}}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, command in action.choices.items():
                found |= _commands(f"{name} {word}", command)
            continue
        for flag in action.option_strings:
            found[name][flag] = "no value" if action.nargs == 0 else "value"
            found[name] |= {f"{flag} {choice}": "choice" for choice in action.choices or ()}
    return found


if __name__ == "__main__":
    lines = [
        f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(documented(describe()).items())
    ]
    print("{\n" + ",\n".join(lines) + "\n}")
