"""What the last labels did: how the error fell, which rows changed, and what an audit would give."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dtmpm import files
from dtmpm.core.arrays import Floats
from dtmpm.engine.tasks import run_tasks
from dtmpm.errors import InputError, JobError
from dtmpm.learners.methods import HINTS_METHOD
from dtmpm.runs.changes import changed_rows
from dtmpm.runs.run import MANIFEST, Run, RunBlock, open_run
from dtmpm.trust.draws import AuditPlan, design
from dtmpm.trust.profile import sampled, spread
from dtmpm.trust.ranking import N_BANDS, Ranked
from dtmpm.trust.risk import Terms

# The audit that a fit's forecast is for: the one that `dtmpm audit` draws by default.
_AUDIT = AuditPlan(400, Terms())
_SAMPLE_ROWS = 20_000
_SAMPLE_SCORES = 2**21
_FORECAST_BLOCKS = 8
_NEIGHBOURS = 8


def _sample_probabilities(run: Run) -> Floats:
    """Return the class probabilities of a sample of a run's unlabelled rows, from evenly spaced blocks."""
    blocks = [run.blocks[at] for at in spread(len(run.blocks), _FORECAST_BLOCKS)]
    rate = min(_SAMPLE_ROWS, _SAMPLE_SCORES // len(run.classes)) / sum(block.size for block in blocks)
    scores = run_tasks(partial(_sample_scores, rate), [(b,) for b in blocks], title=None, most_per_task=8)
    return run.model.probabilities(np.concatenate(list(scores)))


def _sample_scores(rate: float, block: RunBlock) -> Floats:
    rows = sampled(block.start, block.size, rate)
    return block.scores()[rows[~block.given()[rows]]]


def _expected_share(probabilities: Floats, n_rows: int) -> float | None:
    """Forecast the share that the default audit would accept, from a sample of `n_rows` unlabelled rows."""
    if len(probabilities) == 0:
        return None
    rows = Ranked.of(np.arange(len(probabilities)), probabilities.argmax(axis=1), probabilities)
    bands, weight = rows.bands, n_rows / len(probabilities)
    counts = np.diff(np.rint(weight * np.bincount(bands, minlength=N_BANDS).cumsum()), prepend=0).astype(int)
    return design(_AUDIT, counts[:, None], weight * np.bincount(bands, rows.doubts, N_BANDS)).share


def measure_progress(run: Run, earlier: Run | None) -> dict[str, Any]:
    """Return the entries of a summary that `progress_line` reads, besides the learning curve."""
    probabilities = _sample_probabilities(run)
    n_open = run.summary["rows"] - run.summary["labeled"]
    is_judged = run.summary["method"] != HINTS_METHOD and run.summary.get("error_estimate", 0) is not None
    changed = None
    if earlier is not None:
        with suppress(InputError, JobError):  # A damaged earlier run is no reason to lose this one.
            changed = sum(int(changes.mask.sum()) for changes in changed_rows(run, earlier))
    return {
        "expected_accepted_share": _expected_share(probabilities, n_open) if is_judged else None,
        "changed": changed,
        "changed_since": earlier.url if earlier and changed is not None else None,
    }


def last_run(out: str, urls: Sequence[str]) -> Run | None:
    """Return the latest run of this input that is at `out` or, on a local disk, beside it."""
    places = [out]
    if files.is_local(out):
        with suppress(OSError):
            manifests = Path(files.absolute(out)).parent.glob(f"*/{MANIFEST}")
            places = [str(path.parent) for path in sorted(manifests, key=os.path.getmtime, reverse=True)]
    for place in places[:_NEIGHBOURS]:
        with suppress(InputError, JobError, OSError, KeyError):
            if (run := open_run(place)).summary["input"]["urls"] == list(urls):
                return run
    return None


def progress_line(summary: Mapping[str, Any]) -> str:
    """Say what is known, from a run's summary or a fit's details.

    >>> print(progress_line({"changed": 312, "rows": 10_000, "expected_accepted_share": 0.62}))
    312 rows (3.1%) changed since the last run. An audit might accept roughly 60% of the rows at 5% error.
    """
    sentences = []
    # A flat curve says little of what more labels would do, so only the planner gives advice.
    if len(curve := summary.get("learning_curve") or ()) > 1:
        points = " and ".join(f"{point['error']:.0%} with {point['labels']:,}" for point in curve[-2:])
        sentences.append(f"The error is about {points} labels.")
    if (changed := summary.get("changed")) is not None:
        name = os.path.basename(summary.get("changed_since") or "")
        rows = f"{changed:,} row{'s' * (changed != 1)} ({changed / summary['rows']:.1%})"
        sentences.append(f"{rows} changed since the last run{f' ({name})' if name else ''}.")
    if (share := summary.get("expected_accepted_share")) is not None:
        tenths = round(10 * share)
        amount = (
            f"roughly {tenths / 10:.0%}" if 0 < tenths < 10 else "nearly all" if tenths else "next to none"
        )
        sentences.append(f"An audit might accept {amount} of the rows at {_AUDIT.terms.max_error:.0%} error.")
    return " ".join(sentences)
