"""What programs can rely on, as JSON values. `python -m tests.interface` prints it, to keep at a release."""

import argparse
import inspect
import json

import dtmpm
from dtmpm.cli.main import build_parser


def describe():
    return {**_names(), **_commands("dtmpm", build_parser())}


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
        name: f"{'keyword' if each.kind == each.KEYWORD_ONLY else at}"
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
        for flag in action.option_strings or [action.dest]:
            found[name][flag] = "no value" if action.nargs == 0 else "value"
            found[name] |= {f"{flag} {choice}": "choice" for choice in action.choices or ()}
    return found


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in sorted(describe().items())]
    print("{\n" + ",\n".join(lines) + "\n}")
