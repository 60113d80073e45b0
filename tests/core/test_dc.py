"""The solver on Wang and Shen's objective, against the same thing written in f and g for CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dtmpm.core.dc import descend
from dtmpm.core.losses import LOSSES
from dtmpm.core.newton import solve_convex
from dtmpm.engine.source import Source
from dtmpm.learners.large_margin.fit import LargeMarginSettings, formulate
from dtmpm.learners.large_margin.problem import Design
from dtmpm.learners.space import fit_space

N_LABELED = 8


def problem(loss, costs, n_columns=4, seed=0, **options):
    rng = np.random.default_rng(seed)
    y = np.arange(50) % 2
    X = rng.normal(size=(50, n_columns)) + y[:, None]
    y[N_LABELED:] = -1
    chosen = LargeMarginSettings(loss=loss, standardize=False, reduction="none", **options)
    space = fit_space(Source.of_arrays(X, y), chosen)
    formulation = formulate(space, chosen)
    objective = formulation.objective(
        Design.of_sample(space.sample, formulation.coordinates), np.array(costs, float)
    )
    starts = formulation.points(rng.normal(size=(len(costs), n_columns + 1)) / n_columns**0.5)
    return X, formulation.coordinates, objective, starts


def quadratic_programme(X, loss, costs, f0, g0, mean_score=None):
    """Return the paper's convex step from (f0, g0), and its variables."""
    C1, C2, C3 = costs
    X, y = np.column_stack([X, np.ones(len(X))]), 2 * (np.arange(N_LABELED) % 2) - 1
    labeled, unlabeled = X[:N_LABELED] * y[:, None], X[N_LABELED:]
    f, g = cp.Variable(X.shape[1]), cp.Variable(X.shape[1])
    fitting = cp.sum(cp.pos(1 - labeled @ f))
    grouping = cp.sum(cp.pos(cp.abs(unlabeled @ g) - 1) + 1) - np.sign(unlabeled @ g0) @ unlabeled @ g
    if loss == "psi":
        fitting, grouping = 2 * fitting + 2 * (labeled @ f0 < 0) @ labeled @ f, 2 * grouping
    norms = C3 * cp.sum_squares(f - g) + cp.sum_squares(g[:-1])
    value = C1 * fitting + C2 * grouping / len(unlabeled) + norms / 2
    constraints = [] if mean_score is None else [unlabeled.mean(axis=0) @ g == mean_score]
    return cp.Problem(cp.Minimize(value), constraints), f, g


@pytest.mark.parametrize("loss", ["hinge", "psi"])
@pytest.mark.parametrize(
    "n_columns", [4, 20, 90]
)  # f in all directions, in the labels' span; the dual solve.
def test_each_convex_step_matches_a_qp_solver(loss, n_columns):
    costs = [(1, 100, 1), (10, 5, 0.1), (0.3, 20, 30)]
    X, coordinates, objective, points = problem(loss, costs, n_columns)
    for _ in range(2):
        step, solved = objective.convex_step(points), points
        for width in (0.5, 1e-2, 1e-4, 1e-6):
            solved = solve_convex(step, solved, width, np.full(3, 1e-13))
        for cost, before, after in zip(costs, points, solved, strict=True):
            f0, g0 = np.append(*coordinates.f(before)), np.append(*coordinates.g(before))
            reference, f, g = quadratic_programme(X, loss, cost, f0, g0)
            least = reference.solve(solver="CLARABEL")
            assert_allclose(coordinates.f(after)[0], f.value[:-1], atol=1e-3)
            f.value, g.value = np.append(*coordinates.f(after)), np.append(*coordinates.g(after))
            assert reference.objective.value == pytest.approx(least, rel=1e-5, abs=1e-5)
        points = solved


def test_a_balanced_step_matches_a_constrained_qp():
    X, coordinates, objective, points = problem("hinge", [(1, 30, 1)], class_ratio=0.3)
    step, solved = objective.convex_step(points), points
    for width in (0.5, 1e-2, 1e-4):
        solved = solve_convex(step, solved, width, np.array([1e-13]))
    start = np.append(*coordinates.g(points[0]))
    start[-1] += start[:-1] @ coordinates.center
    reference, f, _ = quadratic_programme(
        X - X[N_LABELED:].mean(axis=0), "hinge", (1, 30, 1), start, start, -0.4
    )
    reference.solve(solver="CLARABEL")
    assert_allclose(coordinates.f(solved[0])[0], f.value[:-1], atol=1e-3)
    weights, intercept = coordinates.g(solved[0])
    assert np.mean(X[N_LABELED:] @ weights + intercept) == pytest.approx(-0.4)


@pytest.mark.parametrize("name", LOSSES)
def test_the_objective_is_the_papers_and_its_gradient_matches_finite_differences(name):
    X, coordinates, objective, points = problem(name, [(2, 30, 0.5)], n_columns=12)
    points += np.random.default_rng(1).normal(size=points.shape) / 4
    (wf, bf), (wg, bg), loss = coordinates.f(points[0]), coordinates.g(points[0]), LOSSES[name]()
    signs = 2 * (np.arange(N_LABELED) % 2) - 1
    expected = (
        2 * loss(signs * (X[:N_LABELED] @ wf + bf)).sum()
        + 30 * loss(np.abs(X[N_LABELED:] @ wg + bg)).mean()
        + 0.5 * (np.sum((wf - wg) ** 2) + (bf - bg) ** 2) / 2
        + wg @ wg / 2
    )
    assert objective(points)[0] == pytest.approx(expected)
    margins = [term.margins(points) for term in objective.terms]
    gradient, _ = objective.convex_step(points).derivatives(points, margins, 1e-8)
    nudges = 1e-7 * np.eye(points.shape[1])
    differences = [(objective(points + nudge) - objective(points - nudge))[0] / 2e-7 for nudge in nudges]
    assert_allclose(gradient[0], differences, atol=1e-5)


@settings(max_examples=25)
@given(st.sampled_from(list(LOSSES)), st.tuples(*[st.integers(-2, 3)] * 3), st.integers(0, 99))
def test_the_objective_never_rises_and_the_best_point_is_returned(loss, powers, seed):
    _, _, objective, starts = problem(loss, [10.0 ** np.array(powers)], seed=seed)
    descent = descend(objective, starts, tol=1e-4, max_iter=200, pinned=4)
    values = np.concatenate(descent.values)
    assert descent.converged.all()
    assert (np.diff(values) <= 0).all()
    assert values[0] == objective(starts)[0] > values[-1] == pytest.approx(objective(descent.points)[0])


def test_neither_a_batch_nor_a_warm_start_changes_a_solution():
    _, _, objective, starts = problem("psi", [(1, 100, 1), (10, 5, 0.1), (0.3, 20, 30)])
    options = {"tol": 1e-6, "max_iter": 200, "pinned": 4}
    together = descend(objective, starts, guesses=starts[::-1] + 1, **options)
    for k in range(3):
        assert_allclose(
            descend(objective[[k]], starts[[k]], **options).points[0], together.points[k], atol=1e-4
        )
