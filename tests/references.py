"""Slow, plain versions of the TMPM paper's steps. They share no code with dtmpm."""

import math

import cvxpy
import numpy as np


def class_statistics(X, positive, regulariser):
    groups = X[positive], X[~positive]
    means = [rows.mean(axis=0) for rows in groups]
    return means[0] - means[1], [np.cov(rows.T, bias=True) + regulariser for rows in groups]


def kappa_of(w, X, positive, regulariser):
    gap, covariances = class_statistics(X, positive, regulariser)
    return w @ gap / sum(math.sqrt(w @ covariance @ w) for covariance in covariances)


def mpm_by_cone_program(X, positive, regulariser):
    """Lanckriet et al.'s second-order cone program. Returns w, with w'(m+ - m-) = 1, and kappa."""
    gap, covariances = class_statistics(X, positive, regulariser)
    w = cvxpy.Variable(X.shape[1])
    cost = sum(cvxpy.norm(np.linalg.cholesky(covariance).T @ w) for covariance in covariances)
    problem = cvxpy.Problem(cvxpy.Minimize(cost), [gap @ w == 1])
    problem.solve(solver="CLARABEL")
    return w.value, 1 / problem.value


def switchable_pairs(scores, positive, unlabeled):
    """Try condition (5) on every pair of unlabelled rows."""
    i, j = np.flatnonzero(unlabeled & positive), np.flatnonzero(unlabeled & ~positive)
    low, high = scores[i][:, None], scores[j][None, :]
    middle = (low + high) / 2
    legal = (low < high) & (scores[~positive].mean() <= middle) & (middle <= scores[positive].mean())
    rows, columns = np.nonzero(legal)
    return list(zip(i[rows], j[columns], strict=True))


def algorithm_1(X, y, ratio, reg):
    """Returns the final labels, w and kappa."""
    unlabeled = y == -1
    regulariser = reg * np.diag(X.var(axis=0))
    w, _ = mpm_by_cone_program(X[~unlabeled], y[~unlabeled] == 1, regulariser)
    ranked = sorted(np.flatnonzero(unlabeled), key=lambda row: -X[row] @ w)
    positive = y == 1
    positive[ranked[: math.ceil(ratio * len(ranked))]] = True
    while True:
        w, kappa = mpm_by_cone_program(X, positive, regulariser)
        scores = X @ w
        if not switchable_pairs(scores, positive, unlabeled):
            return positive, w, kappa
        while pairs := switchable_pairs(scores, positive, unlabeled):
            i, j = min(pairs, key=lambda pair: (scores[pair[0]], -scores[pair[1]]))
            positive[i], positive[j] = False, True
