"""The report's charts, as image addresses to embed. None holds any of the user's text."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from dtmpm.labeling.certificate import Certificate
from dtmpm.report.scores import Histogram

# Okabe and Ito's colours, which people with colour blindness can tell apart, and two more.
COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#f0e442",
    "#000000",
    "#7f3c8d",
    "#8c6d31",
)

_GREY = "#8b95a1"
_MOST_DATES = 8
_ROUND_FIGURES = {"kappa": "Separation (kappa)", "switched_pairs": "Pairs switched", "objective": "Objective"}
_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "font.size": 9, "svg.hashsalt": "dtmpm"}


@rc_context(_STYLE)
def score_chart(histogram: Histogram, n_classes: int) -> str:
    figure = Figure((9, 2.7), layout="constrained")
    bars, marks = figure.subplots(2, sharex=True, height_ratios=(5, 1))
    lefts = histogram.edges[:-1]
    colours = np.where(lefts < 0, COLOURS[0], COLOURS[1]) if n_classes == 2 else _GREY
    bars.bar(lefts, histogram.counts, 0.92 * np.diff(histogram.edges), align="edge", color=colours)
    bars.set_ylabel("Unlabelled rows")
    bars.yaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=StrMethodFormatter("{x:,.0f}"))
    bars.annotate("cut", (0, 1), (4, -9), xycoords=("data", "axes fraction"), textcoords="offset points")
    classes = histogram.mark_classes
    marks.scatter(histogram.marks, classes, 45, np.take(COLOURS, classes, mode="wrap"), marker="|")
    marks.set(ylim=(-0.7, n_classes - 0.3), yticks=[], ylabel="Given")
    marks.set_xlabel("Score" if n_classes == 2 else "Lead of the row's class over the next best")
    for axes in (bars, marks):
        axes.axvline(0, color="black", linewidth=1)
    return _embedded(figure)


@rc_context(_STYLE)
def rounds_chart(history: Sequence[Mapping[str, Any]]) -> str | None:
    """With more than two classes, each has a line of its own."""
    names = [name for name in _ROUND_FIGURES if history and name in history[0]]
    if not names:
        return None
    figure = Figure((9, 2.1), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for number in dict.fromkeys(entry.get("class", 0) for entry in history):
            values = np.array([entry[name] for entry in history if entry.get("class", 0) == number], float)
            axes.plot(np.arange(1, len(values) + 1), values, ".-", color=COLOURS[number % len(COLOURS)])
        axes.set(xlabel="Round", ylabel=_ROUND_FIGURES[name])
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if name == "switched_pairs":
            axes.set_yscale("symlog", linthresh=1)
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.set_ylim(bottom=0)
    return _embedded(figure)


@rc_context(_STYLE)
def acceptance_chart(certificate: Certificate) -> str:
    figure = Figure((9, 2.7), layout="constrained")
    axes, curve, limit = figure.subplots(), certificate.curve, certificate.max_error
    shares, errors = ([point[name] for point in curve] for name in ("share", "error"))
    low, high = np.array([point["error_interval"] for point in curve]).T
    if (accepted := certificate.accepted - certificate.carried) > 0:
        share = accepted / (accepted + certificate.review)
        axes.axvspan(0, share, color=COLOURS[2], alpha=0.12, linewidth=0, label="Accepted")
    axes.fill_between(shares, low, high, color=COLOURS[0], alpha=0.2, linewidth=0, label="Interval")
    axes.plot(shares, errors, ".-", color=COLOURS[0], label="Error in the audit")
    axes.axhline(limit, color=COLOURS[1], linestyle="--", linewidth=1, label="Limit")
    axes.set(xlim=(0, 1), ylim=(0, min(1.1 * max(high[-1], *errors, 1.5 * limit), 1)), ylabel="Wrong")
    axes.set_xlabel("Share of the predicted rows, from the most confident down")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return _embedded(figure)


@rc_context(_STYLE)
def nights_chart(certificate: Certificate) -> str | None:
    """One very bad night must not flatten the rest, so what is off the scale is drawn at its top."""
    if not (nights := certificate.standing.get("nights")):
        return None
    figure = Figure((9, 3), layout="constrained")
    axes, limit, recent = figure.subplots(), certificate.max_error, certificate.standing["recent"]
    numbers, wrong, audited, is_refused = (
        np.array([night[name] for night in nights]) for name in ("night", "wrong", "audited", "refused")
    )
    errors, bounds = wrong / audited, np.array([night["bound"] for night in nights], float)
    highest = np.nanmax([*errors, *bounds, recent["interval"][1], 1.5 * limit])
    top = min(1.1 * highest, max(4 * limit, 1.1 * recent["interval"][1]), 1)
    size = 5 if len(nights) < 100 else 2.5
    axes.plot(numbers, bounds, ".-", color=COLOURS[0], markersize=size, label="Bound, all nights so far")
    axes.axhline(limit, color=COLOURS[1], linestyle="--", linewidth=1, label="Limit")
    for chosen, marker, colour, label in (
        (~is_refused, "o", _GREY, "Error in a night's audit"),
        (is_refused, "X", COLOURS[1], "Refused night"),
    ):
        if chosen.any():
            style: Any = {"color": colour, "markersize": 8 if marker == "X" else size, "clip_on": False}
            axes.plot(numbers[chosen], np.minimum(errors[chosen], top), marker, label=label, **style)
    for number, error in list(zip(numbers[errors > top], errors[errors > top], strict=True))[-1:]:
        axes.annotate(f"{error:.0%}", (number, top), (0, 6), textcoords="offset points", ha="center")
    span = numbers[-recent["nights"]] - 0.4, numbers[-1] + 0.4
    axes.fill_between(span, *recent["interval"], color=_GREY, alpha=0.2, linewidth=0, label="Recent interval")
    axes.set(xlim=(numbers[0] - 0.5, numbers[-1] + 0.5), ylim=(0, top), ylabel="Wrong", xlabel="Night")
    ticks = nights[:: -math.ceil(len(nights) / _MOST_DATES)]
    axes.set_xticks([each["night"] for each in ticks], [f"{each['night']}\n{each['date']}" for each in ticks])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    return _embedded(figure)


@rc_context(_STYLE)
def learning_chart(curve: Sequence[Mapping[str, float]]) -> str | None:
    if len(curve) < 2:
        return None
    figure = Figure((4.4, 2.2), layout="constrained")
    axes = figure.subplots()
    labels, errors, noise = (
        [point[name] for point in curve] for name in ("labels", "error", "standard_error")
    )
    axes.errorbar(labels, errors, noise, fmt="o-", color=COLOURS[0], ecolor=_GREY, markersize=4)
    axes.set(xlabel="Given labels", ylabel="Estimated error", xticks=labels, xlim=(0, 1.05 * labels[-1]))
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _embedded(figure)


def _embedded(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
