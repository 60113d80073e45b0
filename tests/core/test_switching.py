import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dtmpm.core.moments import Moments
from dtmpm.core.mpm import Separation
from dtmpm.core.switching import bulk_switches, guarded_switches, has_partner
from tests.references import switchable_pairs

# Whole numbers give ties, and the outliers drag the class means past the cut.
SCORES = st.lists(st.integers(-6, 6) | st.sampled_from([-60, -25, 25, 60]), min_size=1, max_size=12)


def separation_of(scores, positive):
    X = scores[:, None]
    return Separation.along(
        np.ones(1), Moments.of(X[positive]), Moments.of(X[~positive]), np.full((1, 1), 1e-3)
    )


def problem(positives, negatives):
    scores = np.array([*positives, *negatives], float)
    return scores, np.arange(len(scores)) < len(positives)


def after(positive, demoted, promoted):
    positive = positive.copy()
    positive[demoted], positive[promoted] = False, True
    return positive


def test_a_pair_is_found_where_switching_everything_would_lower_kappa():
    scores, positive = problem([20] * 28 + [0, -6], [0, 0, 0, 1])
    before = separation_of(scores, positive)
    assert separation_of(scores, after(positive, [29], [33])).kappa < before.kappa
    demoted, promoted = bulk_switches(scores, positive, before, 1.0)
    assert (scores[demoted].tolist(), scores[promoted].tolist()) == ([0], [1])


@settings(max_examples=400)
@given(SCORES, SCORES, st.sampled_from([bulk_switches, guarded_switches]))
def test_switches_raise_kappa_and_stop_only_when_no_pair_is_left(positives, negatives, choose):
    scores, positive = problem(positives, negatives)
    scores += np.pi * 1e-3 * scores**2 / 60  # Keeps midpoints off the means, where rounding would decide.
    before = separation_of(scores, positive)
    assume(before.kappa > 1e-9)
    demoted, promoted = choose(scores, positive, before, 1.0)
    if len(demoted):
        switched = separation_of(scores, after(positive, demoted, promoted))
        assert switched.kappa > before.kappa
        assert np.isclose(before.switched(scores[demoted], scores[promoted]).kappa, switched.kappa)
    else:
        assert not switchable_pairs(scores, positive, np.ones(len(scores), bool))


@given(SCORES, SCORES)
def test_partners_are_exactly_the_rows_in_some_pair(positives, negatives):
    scores, positive = problem(positives, negatives)
    scores += np.random.default_rng(0).normal(size=len(scores))
    paired = {row for pair in switchable_pairs(scores, positive, np.ones(len(scores), bool)) for row in pair}
    for side in (True, False):
        rows = np.flatnonzero(positive == side)
        found = has_partner(
            scores[rows], np.sort(scores[positive != side]), separation_of(scores, positive), positive=side
        )
        assert found.tolist() == [row in paired for row in rows]
