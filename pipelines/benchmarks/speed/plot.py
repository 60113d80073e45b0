"""The picture of a benchmark's results."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure


def plot_ratios(records: list[dict[str, Any]], path: Path) -> None:
    """One panel for each size, one line for each method, one dot for each input and cluster."""
    table = pd.DataFrame(records).dropna(subset="ratio").query("method != 'floor'")
    methods = list(table["method"].unique())
    sizes = table.groupby("rows")
    figure = Figure(figsize=(1.5 + 3.2 * len(sizes), 1.6 + 0.35 * len(methods)), layout="constrained")
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (rows, part) in zip(panels, sizes, strict=True):
        panel.axvline(1, color="grey", linestyle="--", linewidth=1)
        for workers, runs in part.groupby("workers"):
            places = runs["method"].map(methods.index) + 0.2 * (workers - 1.5)
            panel.plot(
                runs["ratio"], places, "o", color=f"C{workers - 1}", alpha=0.7, label=f"workers: {workers}"
            )
        panel.set(title=f"{rows:,} rows", xscale="log", xlabel="time / floor")
        panel.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(methods)), methods)
    panels[0].invert_yaxis()
    panels[-1].legend(loc="best")
    figure.savefig(path, dpi=110)
