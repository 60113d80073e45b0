"""The figures of a fit, as `dtmpm fit --json` and an estimator's `summary_` give them."""

import json
from collections.abc import Sequence
from typing import Any

from dtmpm.core.arrays import Ints
from dtmpm.engine.source import Source
from dtmpm.learners.base import Fit


def summarise(
    fit: Fit, method: str, source: Source, classes: Sequence[Any], counts: Ints | None
) -> dict[str, Any]:
    """`counts` holds the number of rows that each class ends with, if that is known."""
    summary = {
        "rows": source.n_rows,
        "features": source.n_features,
        "labeled": source.n_labeled,
        "classes": classes,
        "positive": classes[1] if len(classes) == 2 else None,
        "labeled_counts": source.class_counts,
        "counts": counts,
        "method": method,
        "reg": fit.details.get("reg"),
        "ratio": fit.details.get("class_ratio"),
        "rounds": fit.rounds,
        "converged": fit.converged,
        "passes": source.meter.passes,
    }
    details = {name: value for name, value in fit.details.items() if name not in (*summary, "class_ratio")}
    return {**summary, **details, "history": fit.history}


def as_json(value: Any) -> Any:
    """Return strict JSON values: lists for arrays, and None for NaN and infinities."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist()), parse_constant=lambda _: None)
