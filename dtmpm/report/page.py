"""The report job: gather what is known about a run and fill in the page."""

import posixpath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dtmpm import files
from dtmpm.core.arrays import Ints
from dtmpm.data.dataset import Dataset
from dtmpm.data.readers.columns import in_full
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.errors import InputError
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.mistakes import doubtful_labels
from dtmpm.labeling.project.folder import Workspace, is_project
from dtmpm.outputs import require_free
from dtmpm.report.figures import (
    COLOURS,
    acceptance_chart,
    learning_chart,
    nights_chart,
    rounds_chart,
    score_chart,
)
from dtmpm.report.scores import histogram, least_certain
from dtmpm.runs.influence import named, weightiest
from dtmpm.runs.notes import read_held_out
from dtmpm.runs.progress import progress_line
from dtmpm.runs.rows import ids_of, pass_bytes, reopen, run_encoding, score_source
from dtmpm.runs.run import Run

_LISTED_FEATURES = 12
_LISTED_ROWS = 15
_SHOWN_COLUMNS = 40
_CONFUSION_CLASSES = 12  # With more, the commonest confusions are listed instead.


def write_report(
    run: Run,
    out: str,
    certificate: Certificate | None = None,
    *,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    if not out.lower().endswith((".html", ".htm")):
        raise InputError(f"A report is a web page. Give --out a name that ends in .html, not {out}.")
    require_free(out, overwrite, [run.url, *run.sources])
    if certificate is not None:
        certificate.require_for(run)
    with connect(workers, scheduler, size=pass_bytes(run), preload=["dtmpm.report.scores"]):
        require_visible(run.folder)
        content = _content(run) | _certified(certificate)
    templates = Environment(
        loader=PackageLoader("dtmpm.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "brief": _brief}
    page = templates.get_template("page.html").render(content)
    with files.replacing(out) as file:
        file.write(page.encode(errors="replace"))  # A file name may not be valid Unicode.


def _content(run: Run) -> dict[str, Any]:
    source = score_source(run)
    rows, scores = least_certain(source, _LISTED_ROWS)
    probabilities = run.model.probabilities(scores).max(axis=1)
    is_held_out = read_held_out(run) is not None  # Or it would take a new fit to doubt the labels.
    doubts = doubtful_labels(run, _LISTED_ROWS) if is_held_out else []
    doubted = np.array([doubt.row_number for doubt in doubts], np.int64)
    return {
        "name": _heading(run),
        "run": run.summary,
        "colours": COLOURS,
        "score_chart": score_chart(histogram(source), len(run.classes)),
        "rounds_chart": rounds_chart(run.summary["history"]),
        "learning_chart": learning_chart(run.summary.get("learning_curve", [])),
        "hints": [entry for entry in run.summary.get("hints", []) if entry["checked"]],
        "progress": progress_line(run.summary),
        "uncertain": list(zip(ids_of(source, rows), run.model.classes(scores), probabilities, strict=True)),
        "doubts": list(zip(ids_of(source, doubted), doubts, strict=True)) if doubts else [],
        **_from_the_input(run, rows, doubted),
    }


def _heading(run: Run) -> str:
    """A project's runs have names that no one chose."""
    runs, name = posixpath.split(run.url)
    if is_project(folder := posixpath.dirname(runs)) and (space := Workspace(folder)).runs == runs:
        return ", ".join(posixpath.basename(url.rstrip("/")) for url in space.about["urls"][:3] or [folder])
    return name


def _certified(certificate: Certificate | None) -> dict[str, Any]:
    if certificate is None:
        return {"certificate": None}
    is_audit_current = certificate.curve and not certificate.is_nightly
    names = [entry["name"] for entry in certificate.classes]
    pairs = certificate.confusion
    confused = sorted(
        (pair for pair in pairs if pair["predicted"] != pair["true"]), key=lambda pair: -pair["rows"]
    )
    return {
        "certificate": certificate.to_json(),
        "is_nightly": certificate.is_nightly,
        "nights_chart": nights_chart(certificate),
        "acceptance_chart": acceptance_chart(certificate) if is_audit_current else None,
        "confusion_classes": names if len(names) <= _CONFUSION_CLASSES else [],
        "confusion": {(pair["predicted"], pair["true"]): pair for pair in pairs},
        "confused": confused[:_LISTED_ROWS],
    }


def _from_the_input(run: Run, uncertain: Ints, doubted: Ints) -> dict[str, Any]:
    """A run outlives its input, and then the page does without these parts."""
    try:
        dataset, source = reopen(run)
    except InputError as error:
        nothing = {"columns": {}, "hidden": 0}
        return {
            "lost_input": str(error),
            "features": [],
            "words": [],
            "originals": nothing,
            "doubted": nothing,
        }
    found = weightiest(source, run.model, _LISTED_FEATURES)
    encoding = run_encoding(run)
    return {
        "lost_input": None,
        "features": named(found.columns, dataset, encoding, found.row_numbers),
        "words": named(found.words, dataset, encoding, found.row_numbers),
        "originals": _originals(dataset, uncertain),
        "doubted": _originals(dataset, doubted),
    }


def _originals(dataset: Dataset, rows: Ints) -> dict[str, Any]:
    if len(rows) == 0:
        return {"columns": {}, "hidden": 0}
    table = dataset.originals(rows)
    columns = {name: in_full(table[name]).to_pylist() for name in table.column_names[:_SHOWN_COLUMNS]}
    return {"columns": columns, "hidden": table.num_columns - len(columns)}


def _brief(value: Any, length: int = 120) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= length else text[: length - 1] + "…"
