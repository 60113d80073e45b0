"""How far named annotators agree, and who strays from the rest."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dtmpm.core.arrays import Floats
from dtmpm.core.binomial import least_share, most_share
from dtmpm.data.labels.votes import Votes, latest, majority, ties
from dtmpm.data.readers.spelling import quoted

Opinions = Sequence[Mapping[str, str]]  # For each row that several people answered, who said what.

_CARELESS_RATIO = 1.5  # Of a person's disagreement with the others, to theirs among themselves.
_DOUBT = 0.15  # Shared among the people, for each of two bounds that must not overlap.
_LISTED = 8


def agreement(votes: Votes) -> dict[str, Any] | None:
    """Return JSON values, or None unless two people have answered the same row."""
    opinions = [latest(each) for each in votes.values()]
    if not (shared := [said for said in opinions if len(said) > 1]):
        return None
    answers = Counter(name for said in opinions for name in said)
    compared, outvoted = Counter[str](), Counter[str]()
    for said in shared:
        winner = majority(said.values())
        compared.update(said.keys())
        outvoted.update(name for name, label in said.items() if label != winner)
    careless = _careless(shared)
    people: list[dict[str, Any]] = [
        {
            "name": name,
            "answers": answers[name],
            "shared": compared[name],
            "dissent": outvoted[name] / compared[name] if compared[name] else None,
            "careless": name in careless,
        }
        for name in sorted(answers)
    ]
    return {
        "alpha": krippendorff_alpha(shared),
        "shared": len(shared),
        "disagreement": float(np.mean([_differing(said) for said in shared])),
        "disputed": len(ties(votes)),
        "annotators": sorted(people, key=lambda person: -(person["dissent"] or 0)),
    }


def krippendorff_alpha(shared: Opinions) -> float | None:
    """For nominal labels: 1 is full agreement and 0 is chance. It has no value if all labels are one."""
    totals = Counter(label for said in shared for label in said.values())
    n = totals.total()
    by_chance = (n**2 - sum(count**2 for count in totals.values())) / (n - 1)
    return 1 - sum(len(said) * _differing(said) for said in shared) / by_chance if by_chance else None


def _differing(said: Mapping[str, str]) -> float:
    """Return the share of pairs of people who differ."""
    n = len(said)
    return (n**2 - sum(count**2 for count in Counter(said.values()).values())) / (n * (n - 1))


def _careless(shared: Opinions) -> set[str]:
    """Pairs with a person are set against pairs without, so no row needs more than two answers."""
    # Each holds rows, and the sum of their shares of differing pairs.
    own: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    others: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    everyone = np.zeros(2)
    for said in shared:
        n, share, counts = len(said), _differing(said), Counter(said.values())
        everyone += (1, share)
        for name, label in said.items():
            against = n - counts[label]
            own[name] += (1, against / (n - 1))
            rest = (share * n * (n - 1) - 2 * against) / ((n - 1) * (n - 2)) if n > 2 else 0
            others[name] += (0 if n > 2 else -1, rest - share)
    return {name for name in own if _is_worse(own[name], everyone + others[name], _DOUBT / len(own))}


def _is_worse(own: Floats, rest: Floats, doubt: float) -> bool:
    (n, k), (m, j) = own, np.maximum(rest, 0)
    if not k or j >= m or k / n < _CARELESS_RATIO * j / m:
        return False
    return bool(least_share(k, n, doubt) > most_share(j, m, doubt))


def describe_agreement(found: Mapping[str, Any] | None) -> str:
    if not found:
        return ""
    people = [person for person in found["annotators"] if person["shared"]]
    rates = [f"{each['name']} {each['dissent']:.0%}" + " (careless)" * each["careless"] for each in people]
    if len(rates) > _LISTED:
        rates[_LISTED:] = [f"and {len(rates) - _LISTED} more"]
    alpha = "all agree" if found["alpha"] is None else f"alpha {found['alpha']:.2f}"
    return f"{alpha} on {found['shared']:,} rows, {found['disputed']:,} tied; dissent: {', '.join(rates)}"


def agreement_warnings(found: Mapping[str, Any] | None) -> list[str]:
    if not found:
        return []
    warnings = [
        f"Annotator {quoted(person['name'])} looks careless, and differs from the majority on "
        f"{person['dissent']:.0%} of {person['shared']:,} shared rows. Check what no one else answered."
        for person in found["annotators"][:_LISTED]
        if person["careless"]
    ]
    if found["disputed"]:
        warnings.append(
            f"Annotators disagree, and {found['disputed']:,} of the rows have no majority and so no label. "
            "`dtmpm suggest --disputed` lists them, and one answer settles each."
        )
    return warnings
