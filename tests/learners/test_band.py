import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from dtmpm.core.moments import Moments
from dtmpm.core.mpm import Separation
from dtmpm.core.ranking import BEFORE_ALL, Window
from dtmpm.learners.model import Model
from dtmpm.learners.tmpm.band import ConvergenceCheck, RowFilter, Rule, review
from dtmpm.learners.tmpm.boundary import Boundary
from tests.generated import in_blocks
from tests.references import switchable_pairs

NO_WINDOW = RowFilter(Window(BEFORE_ALL, BEFORE_ALL), 1.0, 100, 0)
ROW = st.tuples(st.integers(-9, 9) | st.sampled_from([-70, 70]), st.booleans(), st.booleans())


def review_of(scores, assigned, in_band):
    X, w = scores[:, None], np.ones(1)
    separation = Separation.along(w, Moments.of(X[assigned]), Moments.of(X[~assigned]), np.eye(1))
    boundary = Boundary.after(scores[in_band], assigned[in_band].sum())
    stuck = in_band & boundary.strays(scores, assigned)
    rule = Rule(w, BEFORE_ALL, np.flatnonzero(assigned))
    stuck_scores = np.sort(scores[stuck & assigned]), np.sort(scores[stuck & ~assigned])
    check = ConvergenceCheck(rule, np.flatnonzero(in_band), separation, boundary, *stuck_scores)
    return review(in_blocks(X, np.full(len(X), -1), [3]), check, NO_WINDOW, Model((), w, np.array(0.0)), None)


def test_a_row_on_its_own_side_is_recruited_as_the_partner_of_a_stuck_one():
    scores = np.array([-2.0, 100.0, -1.0, 9.5, 9.6, 9.0, *[-9.0] * 29])
    assigned = np.isin(np.arange(35), [0, 3, 4])
    in_band = np.isin(np.arange(35), [0, 1, 3, 4, 5])
    assert (0, 2) in switchable_pairs(scores, assigned, np.ones(35, bool))
    found = review_of(scores, assigned, in_band)
    assert (found.n_objections, found.recruits.band().row_numbers.tolist()) == (1, [2])


@settings(max_examples=60, suppress_health_check=[HealthCheck.filter_too_much])
@given(st.lists(ROW, min_size=2, max_size=8))
def test_a_review_objects_whenever_an_outside_row_is_in_a_pair(rows):
    scores, assigned, in_band = map(np.array, zip((5, True, True), (-5, False, True), *rows, strict=True))
    scores = scores + np.random.default_rng(0).normal(size=len(scores)) / 100
    pairs = switchable_pairs(scores, assigned, np.ones(len(scores), bool))
    assume(any(not in_band[[i, j]].all() for i, j in pairs))
    assert review_of(scores, assigned, in_band).n_objections > 0
