"""The report job: gather what is known about a run and fill in the page."""

import posixpath
from typing import Any

import pyarrow as pa
from jinja2 import Environment, PackageLoader, StrictUndefined

from dtmpm import files
from dtmpm.core.arrays import Ints
from dtmpm.engine.cluster import connect, require_visible
from dtmpm.errors import InputError
from dtmpm.outputs import require_free
from dtmpm.report.figures import COLOURS, rounds_chart, score_chart
from dtmpm.report.influence import weightiest
from dtmpm.report.scores import histogram, least_certain
from dtmpm.runs.rows import ids_of, pass_bytes, reopen, run_encoding, score_source
from dtmpm.runs.run import Run

_LISTED_FEATURES = 12
_LISTED_ROWS = 15
_SHOWN_COLUMNS = 40


def write_report(
    run: Run, out: str, *, overwrite: bool = False, workers: int | None = None, scheduler: str | None = None
) -> None:
    if not out.lower().endswith((".html", ".htm")):
        raise InputError(f"A report is a web page. Give --out a name that ends in .html, not {out}.")
    require_free(out, overwrite, [run.url, *run.sources])
    with connect(workers, scheduler, size=pass_bytes(run), preload=["dtmpm.report.scores"]):
        require_visible(run.folder)
        content = _content(run)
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
    return {
        "name": posixpath.basename(run.url),
        "run": run.summary,
        "colours": COLOURS,
        "score_chart": score_chart(histogram(source), len(run.classes)),
        "rounds_chart": rounds_chart(run.summary["history"]),
        "uncertain": list(zip(ids_of(source, rows), run.model.classes(scores), probabilities, strict=True)),
        **_from_the_input(run, rows),
    }


def _from_the_input(run: Run, rows: Ints) -> dict[str, Any]:
    """A run outlives its input, and then the page does without these parts."""
    try:
        dataset, source = reopen(run)
    except InputError as error:
        return {"lost_input": str(error), "features": [], "originals": {}, "hidden_columns": 0}
    encoding = run_encoding(run)
    influences = weightiest(source, run.model, _LISTED_FEATURES)
    originals = dataset.originals(rows) if len(rows) else pa.table({})
    names = originals.column_names
    return {
        "lost_input": None,
        "features": [(encoding.feature_name(each.feature), each) for each in influences],
        "originals": {name: originals[name].cast("string").to_pylist() for name in names[:_SHOWN_COLUMNS]},
        "hidden_columns": max(len(names) - _SHOWN_COLUMNS, 0),
    }


def _brief(value: Any, length: int = 120) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= length else text[: length - 1] + "…"
