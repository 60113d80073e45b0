"""Summaries as people read them, or as one JSON object."""

import argparse
import errno
import json
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from dtmpm.errors import DtmpmWarning

_LISTED_CLASSES = 20
_STORE_FACTS = ("version", "generation", "segments", "files")
# Control characters, and those that turn the direction of the text around.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    r"""Spell out what a terminal would act on. Line breaks and tabs stay.

    >>> print(escaped("\x1b[31mred\r"))
    \x1b[31mred\r
    """
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def write_out(content: bytes) -> None:
    """Write all of `content` to standard output, or fail. An unbuffered stream may take only a part."""
    if sys.stdout is None:
        raise OSError(errno.EBADF, "Standard output is closed")
    sys.stdout.flush()
    rest = memoryview(content)
    while rest:
        if not (written := sys.stdout.buffer.write(rest)):
            raise OSError(errno.EAGAIN, "Standard output takes no more")
        rest = rest[written:]
    sys.stdout.buffer.flush()


def say(text: str) -> None:
    """Print a line on standard output."""
    if sys.stdout is None or hasattr(sys.stdout, "buffer"):
        write_out(f"{escaped(text)}\n".encode(getattr(sys.stdout, "encoding", "ascii"), "backslashreplace"))
    else:
        print(escaped(text))


def note(text: str) -> None:
    """Print a line on standard error."""
    print(escaped(text).encode(errors="backslashreplace").decode(), file=sys.stderr)


def print_result(args: argparse.Namespace, summary: Mapping[str, Any], text: str) -> None:
    say(json.dumps(summary) if args.json else text)


def print_written(args: argparse.Namespace, n_rows: int, **more: Any) -> None:
    print_result(
        args, {"rows": n_rows, "out": args.out, **more}, f"Wrote {_count(n_rows, 'row')} to {args.out}."
    )


def print_warnings(summary: Mapping[str, Any]) -> None:
    for warning in summary["warnings"]:
        warnings.warn(str(warning), DtmpmWarning, stacklevel=2)


def describe_run(summary: Mapping[str, Any]) -> str:
    from dtmpm.data.labels.agreement import describe_agreement
    from dtmpm.runs.progress import progress_line

    chosen = {name: summary[name] for name in ("reg", "ratio") if isinstance(summary[name], int | float)}
    ending = "converged" if summary["converged"] else "stopped before converging"
    lines = [
        ("Data", _shape(summary)),
        ("People", describe_agreement(summary.get("agreement"))),
        ("Method", ", ".join(filter(None, [summary["method"], _pairs(chosen)]))),
        ("Model of", summary.get("predicted_by", "")),
        ("Space", _pairs(summary.get("space", {}))),
        ("Fit", f"{ending} after {_count(summary['rounds'], 'round')}, {_effort(summary)}"),
        ("Leans on", ", ".join(each["name"] for each in summary.get("leading_features", ()))),
        *(("Classes" if number == 0 else "", line) for number, line in enumerate(_class_lines(summary))),
    ]
    return "\n".join(filter(None, [_aligned(lines), *summary.get("explanation", ()), progress_line(summary)]))


def describe_origin(summary: Mapping[str, Any]) -> str:
    return _aligned(
        [
            ("Input", ", ".join(summary["input"]["urls"])),
            ("Identity", summary["input"]["identity"]),
            ("Labels", ", ".join(summary["options"]["labels"])),
            ("Options", _pairs({**summary["options"]["table"], **summary["options"]["settings"]})),
            ("Seed", str(summary["seed"])),
            ("Finished", summary["finished"]),
            ("Versions", _pairs(summary["versions"])),
            *(("Warning", warning) for warning in summary["warnings"]),
        ]
    )


def describe_data(found: Mapping[str, Any]) -> str:
    classes = zip(found["classes"], found["labeled_counts"], strict=True)
    return _aligned(
        [
            ("Data", _shape(found)),
            ("Labels", ", ".join(f"{name} {count:,}" for name, count in classes)),
            ("Store", _pairs({name: found[name] for name in _STORE_FACTS if name in found})),
            ("Identity", found["identity"]),
        ]
    )


def _shape(summary: Mapping[str, Any]) -> str:
    rows, features = _count(summary["rows"], "row"), _count(summary["features"], "feature")
    return f"{rows}, {features}, {summary['labeled']:,} labelled"


def _effort(summary: Mapping[str, Any]) -> str:
    return f"{_count(summary['passes'], 'read')} of the features, {summary['seconds']:.1f} s"


def _class_lines(summary: Mapping[str, Any]) -> list[str]:
    classes = list(zip(summary["classes"], summary["counts"], summary["labeled_counts"], strict=True))
    lines = [
        f"{name}: {_count(count, 'row')} ({count / summary['rows']:.1%}), {given:,} given"
        + (", positive" if name == summary["positive"] else "")
        for name, count, given in classes[:_LISTED_CLASSES]
    ]
    return lines + [f"and {len(classes) - len(lines)} more"] * (len(classes) > len(lines))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _pairs(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
    )


def _aligned(lines: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"{heading:<10}" + text.replace("\n", "\\n") for heading, text in lines if text)
