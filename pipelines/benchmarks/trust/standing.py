"""Simulate a first audit and 30 nights whose rows are just over the limit, and count false certificates.

Refits change the error from night to night, the nights differ in size, and answers come late.
"""

import argparse

import numpy as np

from dtmpm.trust.acceptance import most_hits
from dtmpm.trust.risk import LOOKS, Terms, looks_of, standing_share
from dtmpm.trust.standing import Series, refusal

TERMS, N_NIGHTS = Terms(), 30


def stream(rng: np.random.Generator, error: float, share: float) -> tuple[bool, bool, float]:
    """Say whether some night was falsely certified, whether the bound ever failed, and the share accepted."""
    risk, series, unjudged = TERMS.risk(share), Series.begin(10_000), []
    rows = wrong = found = accepted = total = 0
    is_false = has_failed = False
    for _ in range(N_NIGHTS):
        n_rows = int(10_000 * rng.choice([0.1, 0.5, 1, 1, 1, 1, 1.05, 3]))
        # After a night with wrong answers the model is refitted, for better or worse.
        n_wrong = round(n_rows * error * (rng.choice([0.5, 1, 1.5]) if found else 1))
        allowance = found + TERMS.max_error * (rows + n_rows)
        unjudged.append((n_rows, n_wrong, series.size(n_rows, allowance, risk)))
        total += n_rows
        while unjudged and rng.random() < 0.7:
            n_rows, n_wrong, size = unjudged.pop(0)
            met, limit = rng.hypergeometric(n_wrong, n_rows - n_wrong, size), refusal(size, TERMS.max_error)
            series = series.after(n_rows, size, met, limit)
            if met < limit:
                rows, wrong, found = rows + n_rows - size, wrong + n_wrong - met, found + met
            bound = series.most_wrong(risk) - found
            has_failed |= wrong > bound
            if rows and bound <= TERMS.max_error * rows:
                accepted, is_false = rows, is_false or wrong > TERMS.max_error * rows
    return is_false, has_failed, accepted / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--errors", type=float, nargs="+", default=[0.051, 0.02, 0.01])
    args = parser.parse_args()
    rng, share = np.random.default_rng(0), standing_share([looks_of(400, 1.0)], is_first=True)
    hits = most_hits(10_000, 400, 500, TERMS.risk(LOOKS[1]))
    for error in args.errors:
        nights = np.array([stream(rng, error, share) for _ in range(args.runs)], float)
        met = rng.hypergeometric(round(10_000 * error), round(10_000 * (1 - error)), 400, args.runs)
        is_first_false = (met <= hits) & (round(10_000 * error) - met > 500)
        print(
            f"{error:.1%} wrong: a night falsely certified in {nights[:, 0].mean():.2%}, or day 0 in "
            f"{np.mean(is_first_false | (nights[:, 0] > 0)):.2%}; the nights' bound failed in "
            f"{nights[:, 1].mean():.2%}; {nights[:, 2].mean():.0%} of the rows accepted"
        )


if __name__ == "__main__":
    main()
