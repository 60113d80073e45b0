"""Simulate audits of runs with 200 random labels, answered from the truth, and count the broken promises."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from dtmpm.core.arrays import Floats, Ints
from dtmpm.labeling.audit import open_rows
from dtmpm.labeling.certificate import Certificate
from dtmpm.labeling.certify import Evidence, certificate_of, numbered
from dtmpm.labeling.ledger import Audit
from dtmpm.runs.progress import measure_progress
from dtmpm.runs.run import Run
from dtmpm.trust.draws import AuditPlan, Census, draw
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import Terms, next_weight
from pipelines.benchmarks.trust.rounds import overconfident_rows
from pipelines.benchmarks.trust.runs import (
    fitted,
    parser_for,
    random_labels,
    run_of_scores,
    scores_for,
    tables,
)

N_LABELS, N_AUDITED, MAX_ERROR = 200, 400, 0.05


@dataclass
class Case:
    """A run, and the true class name of each of its rows."""

    run: Run
    truth: np.ndarray

    @cached_property
    def rows(self) -> Ranked:
        rows = Ranked.joined(*(open_rows(self.run.model, False, block) for block in self.run.blocks))
        return rows.at(np.argsort(rows.places))

    @cached_property
    def places(self) -> Ints:
        return self.rows.places

    @cached_property
    def pairs(self) -> pd.DataFrame:
        predicted = np.array(self.run.classes, object)[self.rows.labels]
        return pd.DataFrame({"predicted": predicted, "true": self.truth[self.rows.row_numbers]})

    @cached_property
    def wrong(self) -> np.ndarray:
        return (self.pairs["predicted"] != self.pairs["true"]).to_numpy()

    @cached_property
    def figures(self) -> dict[str, dict[str, float]]:
        right = pd.Series(~self.wrong)
        return {
            "precision": right.groupby(self.pairs["predicted"]).mean().to_dict(),
            "recall": right.groupby(self.pairs["true"]).mean().to_dict(),
            "share": self.pairs["true"].value_counts(normalize=True).to_dict(),
        }

    @property
    def best_share(self) -> float:
        """What someone who knew every true label could accept, going down the same order."""
        sizes = np.arange(1, len(self.wrong) + 1)
        return sizes[self.wrong.cumsum() <= MAX_ERROR * sizes].max(initial=0) / len(sizes)

    def audit(self, seed: int, *earlier: Audit) -> Audit:
        """Draw as `dtmpm audit` does, but for a ledger that knows only the `earlier` audits."""
        plan = AuditPlan(N_AUDITED, Terms(MAX_ERROR), seed, next_weight(each.draw.looks for each in earlier))
        drawn = draw(plan, Census.of(self.rows, len(self.run.classes), plan))
        return Audit(str(seed), self.run.fingerprint, N_AUDITED, seed, plan.terms, False, drawn)

    def judge(self, audits: list[Audit], answers: dict[int, str]) -> Certificate:
        return certificate_of(self.run, Evidence(audits, *numbered(self.run, self.run.classes, answers)), [])

    def answers(self, audit: Audit, count: int | None = None) -> dict[int, str]:
        return {row: self.truth[row] for row in audit.rows[:count]}

    def accepted_error(self, certificate: Certificate) -> float:
        seen = np.isin(self.rows.row_numbers, [row for row, _ in certificate.answers])
        accepted = (self.places < int(certificate.cut, 16)) & ~seen
        assert accepted.sum() == certificate.accepted
        return self.wrong[accepted].sum() / max(certificate.accepted, 1)

    def rescored(self, leads: Floats, folder: Path, truth: np.ndarray | None = None) -> "Case":
        """Keep the predicted labels, in their order of confidence, and give them other leads."""
        scores = scores_for(self.rows.labels, leads, len(self.run.classes))
        run = run_of_scores(folder, scores, list(self.run.classes))
        return Case(run, self.pairs["true"].to_numpy() if truth is None else truth)


def as_fitted(case: Case, _: Path) -> Case:
    return case


def upside_down(case: Case, folder: Path) -> Case:
    """Sure of every row, and surest of those that it should doubt most."""
    return case.rescored(np.linspace(3, 12, len(case.wrong)), folder)


def tied(case: Case, folder: Path) -> Case:
    """One score for each class, in a file that has the rows most likely to be right first."""
    return case.rescored(np.full(len(case.wrong), 5.0), folder)


def on_the_edge(case: Case, folder: Path) -> Case:
    """The hardest case for the guarantee: 5.1% wrong, evenly, at every level of confidence."""
    n_rows, classes = len(case.wrong), np.array(case.run.classes, object)
    is_wrong = np.diff(np.ceil(1.02 * MAX_ERROR * np.arange(n_rows + 1))) > 0
    truth = classes[(case.rows.labels + is_wrong) % len(classes)]
    return case.rescored(np.linspace(8, 0.5, n_rows), folder, truth)


def overconfident(case: Case, folder: Path) -> Case:
    """A uniform audit is forecast to accept 79%. The surest third is 1% wrong, and the rest 15% to 25%."""
    doubts, is_wrong = overconfident_rows(len(case.wrong))
    classes = np.array(case.run.classes, object)
    leads = np.log((1 - doubts) / doubts * (len(classes) - 1))
    return case.rescored(leads, folder, classes[(case.rows.labels + is_wrong) % len(classes)])


def thorough(case: Case, seed: int) -> list[Certificate]:
    audit = case.audit(seed)
    return [case.judge([audit], case.answers(audit))]


def shy(case: Case, seed: int) -> list[Certificate]:
    """Leave blank exactly the rows that the model has wrong."""
    audit = case.audit(seed)
    guesses = np.array(case.run.classes, object)[audit.draw.rows.labels]
    answers = {
        row: label
        for (row, label), guess in zip(case.answers(audit).items(), guesses, strict=True)
        if label == guess
    }
    return [case.judge([audit], answers)]


def halfway(case: Case, seed: int) -> list[Certificate]:
    audit = case.audit(seed)
    return [case.judge([audit], case.answers(audit, N_AUDITED // 2))]


def persistent(case: Case, seed: int) -> list[Certificate]:
    """Draw a second sheet only if the first accepts nothing."""
    first = case.audit(seed)
    certificate = case.judge([first], case.answers(first))
    if certificate.accepted:
        return [certificate]
    second = case.audit(seed + 2**40, first)
    return [certificate, case.judge([first, second], case.answers(first) | case.answers(second))]


SCENARIOS: dict[str, tuple[Callable[[Case, Path], Case], Callable[[Case, int], list[Certificate]]]] = {
    "plain": (as_fitted, thorough),
    "bad model": (upside_down, thorough),
    "overconfident": (overconfident, thorough),
    "tied scores": (tied, thorough),
    "blanks on the wrong rows": (as_fitted, shy),
    "stopped halfway": (as_fitted, halfway),
    "second sheet": (as_fitted, persistent),
    "on the edge, second sheet": (on_the_edge, persistent),
}


def _covers(interval: list[float], truth: float) -> bool:
    return interval[0] <= truth <= interval[1]


def outcome(case: Case, certificates: list[Certificate]) -> dict[str, float]:
    last, error = certificates[-1], case.wrong.mean()
    low, high = last.error_interval
    covered = {
        name: np.mean(
            [_covers(c[f"{name}_interval"], truth[c["name"]]) for c in last.classes if c["name"] in truth]
        )
        for name, truth in case.figures.items()
    }
    return {
        "over limit": any(case.accepted_error(certificate) > MAX_ERROR for certificate in certificates),
        "error": low <= error <= high,
        **covered,
        "accepted": last.accepted_share,
        "nothing": last.accepted == 0,
        "width": high - low,
    }


@cache
def _most_wrong(n_rows: int, found: int) -> int:
    low, high = found, n_rows
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (
            (middle, high) if hypergeom.cdf(found, n_rows, middle, N_AUDITED) > 0.025 else (low, middle - 1)
        )
    return low


def simple_width(n_rows: int, n_wrong: int) -> float:
    """Return the mean width of the exact 95% interval from a simple random sample, without replacement."""
    found = hypergeom.ppf((np.arange(15) + 0.5) / 15, n_rows, n_wrong, N_AUDITED).astype(int).tolist()
    return float(
        np.mean([_most_wrong(n_rows, k) + _most_wrong(n_rows, N_AUDITED - k) - n_rows for k in found])
        / n_rows
    )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--audits", type=int, default=32, help="for each data set and scenario")
    parser.add_argument("--scenarios", nargs="+", choices=list(SCENARIOS), default=list(SCENARIOS))
    args = parser.parse_args()
    outcomes, facts = [], {}
    for number, (name, table) in enumerate(tables(args)):
        original = Case(
            fitted(table, random_labels(table, N_LABELS), args.cache / name), table["label"].to_numpy()
        )
        facts[name] = {
            "true error": original.wrong.mean(),
            "best": original.best_share,
            "forecast": measure_progress(original.run, None)["expected_accepted_share"],
            "simple width": simple_width(len(original.wrong), int(original.wrong.sum())),
        }
        for scenario in args.scenarios:
            alter, auditor = SCENARIOS[scenario]
            with TemporaryDirectory() as folder:
                case = alter(original, Path(folder) / "run")
                seeds = range(number * args.audits, (number + 1) * args.audits)
                outcomes += [
                    {"set": name, "scenario": scenario, **outcome(case, auditor(case, s))} for s in seeds
                ]
    results = pd.DataFrame(outcomes)
    results.to_csv(args.cache / "audits.csv", index=False)
    print(results.drop(columns="set").groupby("scenario", sort=False).mean().round(3).to_string())
    first = results[results["scenario"] == args.scenarios[0]].drop(columns="scenario")
    by_set = pd.DataFrame(facts).T.astype(float).join(first.groupby("set").mean())
    ratios = by_set["width"] / by_set["simple width"]
    print(by_set.assign(ratio=ratios).round(3).to_string())
    summary = {
        "audits a scenario": len(first),
        "accepted": by_set["accepted"].mean(),
        "best": by_set["best"].mean(),
        "accepted over best": by_set["accepted"].mean() / by_set["best"].mean(),
        "mean width ratio": ratios.mean(),
        "worst width ratio": ratios.max(),
        "mean miss of the forecast": (by_set["forecast"] - by_set["accepted"]).abs().mean(),
    }
    print(json.dumps(summary, indent=1))


if __name__ == "__main__":
    main()
