"""Audit, refit and audit again until something is accepted, with 5.1% wrong and a limit of 5%."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from dtmpm.core.arrays import Floats, Ints, Mask
from dtmpm.trust.classes import ClassTerm
from dtmpm.trust.draws import AuditPlan, Census, Draw, draw
from dtmpm.trust.judging import judge
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import Terms, next_weight

N_ROWS, N_AUDITED, WRONG = 20_000, 400, 0.051
TERMS = Terms(0.05, 0.95)


def counted(rows: Ranked, cuts: Ints) -> Ints:
    """Count the rows of each of two predicted classes before each cut."""
    return np.column_stack([np.sort(rows.places[rows.labels == own]).searchsorted(cuts) for own in (0, 1)])


def overconfident_rows(n_rows: int) -> tuple[Floats, Mask]:
    """Return rising doubts that promise much, and which rows are wrong: 1% of a third, then 15% to 25%."""
    ranks = (np.arange(n_rows) + 0.5) / n_rows
    errors = np.where(ranks < 1 / 3, 0.01, 0.1 + 0.15 * ranks)
    return 0.45 * 0.0014 ** (1 - ranks), np.diff(np.rint(errors.cumsum()), prepend=0) > 0


def is_falsely_certified(
    seed: int, rounds: int = 5, sheets: int = 1, *, tied: bool = False, gated: bool = False
) -> bool:
    """Each refit ranks the rows anew, and is as wrong at every level of confidence: the hardest case.

    If it is `gated`, every other run has a flawless surest third, so that the rows behind the gate are tried.
    """
    rng, drawn = np.random.default_rng(seed), list[Draw]()
    for _ in range(rounds):
        doubts = np.full(N_ROWS, 0.03) if tied else rng.uniform(0, 0.08, N_ROWS)
        doubts = overconfident_rows(N_ROWS)[0] if gated else doubts
        rows = Ranked(rng.permutation(N_ROWS), np.zeros(N_ROWS, np.intp), doubts.astype(np.float32))
        rows = rows.at(np.argsort(rows.places))
        places, is_wrong = rows.places, np.diff(np.ceil(WRONG * np.arange(N_ROWS + 1))) > 0
        if gated and seed % 2:
            is_wrong[: N_ROWS // 3] = False
            is_wrong[N_ROWS // 3 + np.flatnonzero(~is_wrong[N_ROWS // 3 :])[: int(WRONG * N_ROWS / 3)]] = True
        truth, first = is_wrong[np.argsort(rows.row_numbers)], len(drawn)
        for _ in range(sheets):
            plan = AuditPlan(N_AUDITED, TERMS, int(rng.integers(2**62)), next_weight(d.looks for d in drawn))
            drawn.append(draw(plan, Census.of(rows, 2, plan)))
            answers = {
                row: int(truth[row]) for each in drawn[first:] for row in each.rows.row_numbers.tolist()
            }
            found = judge(drawn[first:], TERMS, answers, np.arange(2), partial(counted, rows))
            if found.accepted:
                accepted = (places < found.cut) & ~np.isin(rows.row_numbers, list(answers))
                return bool(is_wrong[accepted].mean() > TERMS.max_error)
    return False


def breaks_a_term(seed: int, term: str, *, tied: bool = False) -> bool:
    """One audit for the whole table, whose labels just miss one `term`: the error, a precision or a recall.

    The model is no guide: it is as wrong where it is sure as where it is not.
    """
    rng, allowance = np.random.default_rng(seed), int(TERMS.max_error * N_ROWS)
    doubts = np.full(N_ROWS, 0.03) if tied else rng.uniform(0, 0.08, N_ROWS)
    rows = Ranked(rng.permutation(N_ROWS), np.zeros(N_ROWS, np.intp), doubts.astype(np.float32))
    rows = rows.at(np.argsort(rows.places))
    labels, truth = (np.arange(N_ROWS) % 5 == 0).astype(np.intp), (np.arange(N_ROWS) % 5 == 0).astype(np.intp)
    among, share = {
        "error": (labels < 2, 0.052),
        "precision": (labels == 1, 0.104),
        "recall": (labels == 0, 0.029),
    }[term]
    truth[np.flatnonzero(among)[np.diff(np.ceil(share * np.arange(among.sum() + 1))) > 0]] ^= 1
    rows, wanted = (
        rows._replace(labels=labels),
        [] if term == "error" else [ClassTerm(1, term == "recall", 0.9)],
    )
    terms = replace(TERMS, scope="table", min_recall={"1": 0.9} if wanted else {})
    plan = AuditPlan(N_AUDITED, terms, int(rng.integers(2**62)), allowance=allowance)
    drawn, true_of = draw(plan, Census.of(rows, 2, plan)), truth[np.argsort(rows.row_numbers)]
    answers = {row: int(true_of[row]) for row in drawn.rows.row_numbers.tolist()}
    found = judge([drawn], terms, answers, np.arange(2), partial(counted, rows), wanted, [0, 0])
    final = np.where((rows.places < found.cut) & ~np.isin(rows.row_numbers, list(answers)), labels, truth)
    if term == "error":
        return bool(np.sum(final != truth) > allowance)
    return bool((final & truth).sum() < 0.9 * (truth if term == "recall" else final).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--sheets", type=int, default=1, help="audits of each fit")
    parser.add_argument("--tied", action="store_true", help="give every row the same score")
    parser.add_argument("--gated", action="store_true", help="give the rows doubts for which a gate is drawn")
    parser.add_argument(
        "--table", choices=["error", "precision", "recall"], help="try a term for the whole table"
    )
    args = parser.parse_args()
    trial = (
        partial(breaks_a_term, term=args.table)
        if args.table
        else partial(is_falsely_certified, sheets=args.sheets, gated=args.gated)
    )
    false = [trial(seed, tied=args.tied) for seed in range(args.runs)]
    print(f"A false certificate in {sum(false):,} of {args.runs:,} runs ({np.mean(false):.2%}).")


if __name__ == "__main__":
    main()
