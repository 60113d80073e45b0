"""The range of the review that an audit will leave, against audits that are played to their end."""

from functools import partial

import numpy as np
import pytest

from dtmpm.trust.draws import AuditPlan, Census, draw
from dtmpm.trust.foresight import review_after
from dtmpm.trust.judging import judge
from dtmpm.trust.ranking import Ranked
from dtmpm.trust.risk import WHOLE_TABLE
from pipelines.benchmarks.trust.rounds import counted


@pytest.mark.parametrize(("n_seen", "widest"), [(0, 7_000), (200, 5_000), (300, 1_500)])
def test_the_range_holds_the_review_and_narrows_with_the_answers(n_seen, widest):
    random, doubts = np.random.default_rng(0), np.geomspace(0.002, 0.5, 10_000).astype(np.float32)
    rows, held, widths = Ranked(np.arange(10_000), np.zeros(10_000, np.intp), doubts), [], []
    for stream in range(40):
        plan = AuditPlan(300, WHOLE_TABLE, stream, allowance=500)
        drawn = draw(plan, Census.of(rows, 2, plan))
        is_wrong, is_seen = random.random(300) < drawn.rows.doubts, np.arange(300) < n_seen
        truth = dict(zip(drawn.rows.row_numbers.tolist(), is_wrong.astype(int).tolist(), strict=True))
        cut = judge([drawn], WHOLE_TABLE, truth, np.arange(2), partial(counted, rows)).cut
        _, low, high = review_after(drawn, is_seen, is_seen & is_wrong, drawn.rows.doubts, np.array([50, 50]))
        held.append(low <= np.sum(rows.places >= cut) <= high)
        widths.append(high - low)
    assert np.mean(held) >= 0.85
    assert max(widths) < widest
