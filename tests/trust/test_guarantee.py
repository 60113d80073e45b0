"""The statistics of an audit against exact references, and at the edge of the limit."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, hypergeom

from dtmpm.trust.acceptance import (
    chance_of_few,
    error_bounds,
    failure_chance,
    least_sample,
    most_hits,
    most_wrong,
)
from dtmpm.trust.draws import AuditPlan, Census, draw
from dtmpm.trust.judging import judge
from dtmpm.trust.ranking import Ranked, place_after
from dtmpm.trust.risk import Terms, looks_of, next_weight
from dtmpm.trust.survey import Survey
from pipelines.benchmarks.trust.rounds import breaks_a_term, counted, is_falsely_certified, overconfident_rows


def ranked(n_rows, seed=0):
    """Rows whose doubts are true, and which of them are wrong."""
    rng = np.random.default_rng(seed)
    doubts = (rng.beta(0.3, 3, n_rows) / 2).astype(np.float32)
    labels = (rng.random(n_rows) < 0.02).astype(np.intp)
    return Ranked(np.arange(n_rows), labels, doubts), rng.random(n_rows) < doubts


def drawn(rows, size=400, stream=0):
    plan = AuditPlan(size, Terms(), stream)
    return draw(plan, Census.of(rows, 2, plan))


def judged(rows, is_wrong, sample, answered=slice(None)):
    truth = {row: rows.labels[row] ^ is_wrong[row] for row in sample.rows.row_numbers[answered].tolist()}
    return judge([sample], Terms(), truth, np.arange(2), partial(counted, rows))


def test_the_chance_of_failure_is_that_of_all_samples_counted():
    steps, bounds = np.array([0, 1, 2]), np.array([4, 7, 10])
    fails = [
        any(sum(row <= bound for row in sample) <= step for step, bound in zip(steps, bounds, strict=True))
        for sample in combinations(range(14), 5)
    ]
    assert failure_chance(14, 5, steps, bounds) == pytest.approx(np.mean(fails))


@pytest.mark.parametrize(("n_rows", "n_sampled"), [(1_000, 200), (50_000, 400), (10**8, 2_000)])
def test_no_bound_is_tighter_than_the_exact_test_of_its_count(n_rows, n_sampled):
    bounds = error_bounds(n_rows, n_sampled, 0.05, 0.04)
    assert len(bounds) > 2
    assert (hypergeom.cdf(np.arange(len(bounds)), n_rows, bounds + 1, n_sampled) <= 0.04).all()


@given(st.lists(st.booleans(), max_size=40))
def test_any_number_of_audits_stays_within_one_risk(counted):
    looks = []
    for counts in counted:
        looks.append(looks_of(400, next_weight(looks)) if counts else [])
    assert sum(look.share for each in looks for look in each) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(("rounds", "sheets", "tied"), [(5, 1, False), (2, 2, False), (5, 1, True)])
def test_refits_and_second_looks_at_the_edge(rounds, sheets, tied):
    """A new risk for each of five rounds would give about 24 false certificates, and 5% is 7.5."""
    assert sum(is_falsely_certified(seed, rounds, sheets, tied=tied) for seed in range(150)) <= 12


@pytest.mark.slow
def test_a_gate_and_the_rows_behind_it_at_the_edge():
    assert sum(is_falsely_certified(seed, 2, gated=True) for seed in range(150)) <= 12


def test_a_draw_does_not_depend_on_the_blocks():
    rows, plan = ranked(30_000)[0], AuditPlan(400, Terms(), 7)
    first, second = (Census.of(rows.at(some), 2, plan) for some in np.split(np.arange(30_000), [11_111]))
    assert np.array_equal(draw(plan, first.merged(second, plan)).rows, drawn(rows, stream=7).rows)


def test_rows_are_drawn_with_the_stated_chances():
    rows = ranked(3_000)[0]
    samples = [drawn(rows, 300, stream) for stream in range(60)]
    seen = np.bincount(np.concatenate([sample.rows.row_numbers for sample in samples]), minlength=3_000) / 60
    for group in (rows.labels == 1, rows.doubts > 0.1, rows.doubts < 0.001):
        assert seen[group].mean() == pytest.approx(samples[0].chances(rows)[group].mean(), rel=0.12)


def test_a_sheet_that_can_accept_nothing_takes_no_risk():
    rows, least = ranked(10_000)[0], least_sample(10_000, 0.05, AuditPlan(1, Terms()).risk)
    assert drawn(rows, least - 1).looks == []
    assert judged(rows, np.zeros(10_000, bool), drawn(rows, least)).accepted == 10_000 - least


@pytest.mark.parametrize("seed", range(4))
def test_leaving_out_the_wrong_rows_gains_nothing(seed):
    rows, is_wrong = ranked(10_000, seed)
    sample = drawn(rows, stream=seed)
    honest, shy = (
        judged(rows, is_wrong, sample),
        judged(rows, is_wrong, sample, ~is_wrong[sample.rows.row_numbers]),
    )
    assert 0 < shy.cut <= honest.cut
    accepted = (rows.places < honest.cut) & ~np.isin(rows.row_numbers, sample.rows.row_numbers)
    assert accepted.sum() == honest.accepted
    assert is_wrong[accepted].sum() <= honest.most_wrong <= 0.05 * honest.accepted


def test_even_weights_give_the_interval_of_clopper_and_pearson():
    hits = (np.arange(200) < 9)[:, None]
    survey, everyone = Survey(np.full(200, 1e6), np.zeros(200, np.intp)), np.ones_like(hits)
    assert survey.upper(hits, everyone, 0.025) == pytest.approx(beta.ppf(0.975, 10, 191), rel=0.02)
    assert survey.lower(hits, everyone, 0.025) == pytest.approx(beta.ppf(0.025, 9, 192), rel=0.02)


@pytest.mark.parametrize(("n_rows", "n_sampled", "allowance"), [(1_000, 200, 50), (10**7, 900, 500_000)])
def test_the_hits_that_a_table_may_have_are_those_of_the_exact_test(n_rows, n_sampled, allowance):
    hits = most_hits(n_rows, n_sampled, allowance, 0.04) + np.arange(2)
    chances = hypergeom.cdf(hits, n_rows, allowance + hits + 1, n_sampled)
    assert chances[0] <= 0.04 < chances[1]


@pytest.mark.slow
@pytest.mark.parametrize("term", ["error", "precision", "recall"])
def test_terms_for_the_whole_table_at_the_edge(term):
    assert sum(breaks_a_term(seed, term) for seed in range(100)) <= 9


def test_a_weak_model_is_audited_where_it_can_pass():
    rng = np.random.default_rng(0)
    doubts = np.where(rng.random(20_000) < 0.3, 0.004, 0.3).astype(np.float32)
    rows, is_wrong = Ranked(np.arange(20_000), np.zeros(20_000, np.intp), doubts), rng.random(20_000) < doubts
    sample = drawn(rows)
    assert (sample.rows.doubts[sample.is_uniform] < 0.01).all()
    assert np.sum(1 / sample.chances(sample.rows)) == pytest.approx(20_000)
    assert judged(rows, is_wrong, sample).accepted == np.sum(doubts < 0.01) - sample.is_uniform.sum()


def overconfident(n_rows=9_000):
    doubts, is_wrong = overconfident_rows(n_rows)
    return Ranked(np.arange(n_rows), np.zeros(n_rows, np.intp), doubts.astype(np.float32)), is_wrong


def test_an_overconfident_model_keeps_its_surest_third():
    """A uniform sheet accepts nothing in about 45 draws of 100."""
    rows, is_wrong = overconfident()
    found = [judged(rows, is_wrong, drawn(rows, stream=stream)) for stream in range(100)]
    assert sum(each.accepted < 0.25 * 9_000 for each in found) <= 7
    assert all(each.most_wrong <= 0.05 * each.accepted for each in found)


def test_a_gate_is_an_exact_test_that_bars_the_rest():
    rows = overconfident()[0]
    sample, is_wrong = drawn(rows), np.zeros(9_000, bool)
    sample = sample._replace(looks=[look for look in sample.looks if look.n_rows == 400])
    inside, n_rows = sample.rows.bands < sample.gate, np.sum(rows.places < place_after(sample.gate))
    chances = hypergeom.cdf(np.arange(20), n_rows, sample.gate_bound + 1, inside.sum())
    assert chance_of_few(n_rows, inside.sum(), sample.gate_bound + 1, 4) == pytest.approx(chances[4])
    # The uniform part meets none of these, and would accept every row.
    unnoticed, most = sample.rows.row_numbers[inside & ~sample.is_uniform], np.sum(chances <= 0.038) - 1
    is_wrong[unnoticed[:most]] = True
    assert judged(rows, is_wrong, sample).accepted == 9_000 - 400
    is_wrong[unnoticed[most]] = True
    assert judged(rows, is_wrong, sample).accepted == 0
    assert np.sum(1 / sample.chances(sample.rows)) == pytest.approx(9_000, rel=0.06)


@pytest.mark.parametrize(("n_rows", "n_sampled", "hits"), [(900, 300, 0), (10**6, 230, 4)])
def test_the_bound_on_a_fixed_set_is_that_of_the_exact_test(n_rows, n_sampled, hits):
    chances = hypergeom.cdf(
        hits, n_rows, most_wrong(n_rows, n_sampled, hits, 0.004) + np.arange(2), n_sampled
    )
    assert chances[0] > 0.004 >= chances[1]
