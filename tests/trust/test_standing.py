"""The bound that may be read on any night."""

import numpy as np
import pytest
from scipy.stats import hypergeom

from dtmpm.trust import standing
from dtmpm.trust.standing import Series, refusal


@pytest.mark.parametrize(("n_rows", "n_drawn"), [(400, 52), (400, 10), (2_000, 52), (90, 20), (40, 1)])
def test_no_night_gains_in_expectation_for_any_stake(n_rows, n_drawn):
    """Summed exactly over the hypergeometric law, with and without a refusal, also where the rate falls."""
    start, limit = Series.begin(400), refusal(n_drawn, 0.05)
    slopes = -np.log1p(-start.rate * standing._RATIOS)
    for n_wrong in (0, 1, 3, 10, 25, n_rows // 2, n_rows):
        expected = 0
        for met in range(min(n_wrong, n_drawn) + 1):
            logs = start.after(n_rows, n_drawn, met, limit).logs + slopes * n_wrong * (met < limit)
            expected += np.exp(logs + hypergeom.logpmf(met, n_rows, n_wrong, n_drawn))
        assert np.all(expected <= 1 + 1e-9)


def test_the_bound_holds_on_every_night_at_its_risk_and_is_no_looser_than_need_be():
    rng, failures, bounds = np.random.default_rng(0), 0, []
    for _ in range(300):
        series, wrong, has_failed = Series.begin(1_000), 0, False
        for n_rows in rng.choice([300, 1_000, 1_000], 12).tolist():
            size, n_wrong = series.size(n_rows, np.inf, 0.2), n_rows // 50
            met = rng.hypergeometric(n_wrong, n_rows - n_wrong, size)
            series = series.after(n_rows, size, met, limit := refusal(size, 0.05))
            wrong += n_wrong * (met < limit)
            has_failed |= wrong > series.most_wrong(0.2)
        failures += has_failed
        bounds.append(series.most_wrong(0.2) / wrong)
    assert 0 < failures <= 60
    assert np.median(bounds) < 2.2


def test_a_refused_night_costs_the_same_however_bad_it_is():
    start = Series.begin(10_000)
    bad, worse = (start.after(10_000, 52, n_wrong, 5).most_wrong(0.01) for n_wrong in (5, 50))
    assert start.most_wrong(0.01) < bad == worse
