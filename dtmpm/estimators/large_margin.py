"""Large-margin semi-supervised learning."""

from dataclasses import dataclass

from dtmpm.estimators.base import SpaceLabeler
from dtmpm.learners.large_margin.fit import fit_large_margin
from dtmpm.learners.large_margin.settings import Cost, LargeMarginSettings


@dataclass(kw_only=True, eq=False, repr=False)
class LargeMargin(SpaceLabeler):
    """Semi-supervised SVM and psi-learning (Wang and Shen, 2007).

    Minimises C1 sum L(y f) + C2 mean L(|g|) + C3 |f - g|^2 / 2 + |g|^2 / 2, and predicts by the sign of f.

    Parameters
    ----------
    loss : {"psi", "hinge", "generalized_hinge", "logistic", "sigmoid"}
        The margin loss L.
    loss_shape : float or None
        The generalised hinge's power (2 if None) or the sigmoid's steepness (1 if None).
    C1, C2, C3 : float, list of float or "auto"
        The weights of the labelled rows' total loss, the unlabelled rows' *mean* loss, and the gap
        between f and g. A list or "auto" is searched for the lowest estimated error.
    start : {"search", "svm", "centroid", "tmpm", "auto"}
        Where the descent starts. "search" weighs several divisions of the rows by held-out labels, and
        "svm" is the paper's. "centroid" suits classes of similar size; "auto" tunes it against "svm".
    class_ratio : float, "labels" or None
        A share r of `classes_[1]`. Given one, g's mean over the unlabelled rows is held at 2r - 1.
    standardize : bool
        Whether the norms are measured on centred and scaled columns. `coef_` is in the units of X either way.
    n_perturbations : int or None
        How often tuning redraws the labels. None means once for each labelled row, from 10 to 40 times.
    tol : float
        The descent ends when a round lowers the objective by less than this share.
    max_iter : int
        The most rounds to run.
    kernel, gamma, degree, coef0, n_components, reduction, manifold, n_neighbors, unlabeled, random_state
        As for `TMPM`.

    Attributes
    ----------
    C1_, C2_, C3_, start_, class_ratio_
        The values that were used.
    objective_ : float
        The objective on all rows, with nothing smoothed.
    history_ : list of dict
        `objective` before the first round on all rows, and after each. It never rises.
    estimated_error_ : float or None
        After tuning, the estimate for the chosen candidate.
    tuning_ : list of dict
        After tuning, `start`, `C1`, `C2`, `C3` and `estimated_error` for each candidate.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]
    >>> LargeMargin(loss="hinge").fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _settings = LargeMarginSettings
    _learner = fit_large_margin

    loss: str = LargeMarginSettings.loss
    loss_shape: float | None = LargeMarginSettings.loss_shape
    C1: Cost = LargeMarginSettings.C1
    C2: Cost = LargeMarginSettings.C2
    C3: Cost = LargeMarginSettings.C3
    start: str = LargeMarginSettings.start
    class_ratio: float | str | None = LargeMarginSettings.class_ratio
    standardize: bool = LargeMarginSettings.standardize
    n_perturbations: int | None = LargeMarginSettings.n_perturbations
    tol: float = LargeMarginSettings.tol
    max_iter: int = LargeMarginSettings.max_iter

    @property
    def _method(self) -> str:
        return "hinge" if self.loss == "hinge" else "psi"
