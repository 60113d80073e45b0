"""Real updates on a feed that turns bad, against the truth."""

import pytest

from pipelines.benchmarks.turning import DAY_ROWS, course


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
@pytest.mark.parametrize(("seed", "error"), [(100, 0.12), (101, 0.2), (102, 0.4)])
def test_no_night_claims_too_much_and_the_guarantee_falls(seed, error):
    found = course(seed, error, n_good=5, n_bad=6)
    assert not found.was_false
    assert not found.broke_bound
    assert found.fell_after <= 6
    assert found.accepted > 3 * DAY_ROWS
