"""Real updates on a feed that turns bad, against the truth."""

import pytest

from pipelines.benchmarks.turning import DAY_ROWS, course


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dtmpm.errors.DtmpmWarning")
def test_no_night_claims_too_much_and_the_guarantee_falls():
    runs = [course(100, 0.2, 7, 5), course(101, 0.4, 7, 5), course(102, 0.3, 7, 5, scope="table")]
    assert not any(run.was_false or run.broke_bound for run in runs)
    assert max(run.fell_after for run in runs) <= 5
    assert max(run.accepted for run in runs) > 5 * DAY_ROWS
