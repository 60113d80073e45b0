"""The minimax probability machine and its transductive form."""

from dataclasses import dataclass

from dtmpm.estimators.base import SpaceLabeler
from dtmpm.learners.mpm import MPMSettings, fit_mpm
from dtmpm.learners.tmpm.fit import TMPMSettings, fit_tmpm


@dataclass(kw_only=True, eq=False, repr=False)
class MPM(SpaceLabeler):
    """Minimax probability machine (Lanckriet et al., 2002), trained on the labelled rows.

    Parameters
    ----------
    reg, reg_kind, unlabeled, random_state, and the feature space's parameters
        As for `TMPM`.
    rho : float
        Uncertainty in the covariances: adds rho * I to both.
    nu : float
        Uncertainty in the means: lowers `kappa_` by nu and leaves the hyperplane alone.

    Attributes
    ----------
    kappa_, bound_ : float
        The objective, and kappa^2 / (1 + kappa^2): the least share of either class on its own side,
        for any data with the labelled rows' moments.

    Examples
    --------
    >>> model = MPM(reg=0.1).fit([[0.0], [1.0], [8.0], [9.0]], ["low", "low", "high", "high"])
    >>> model.predict([[2.0], [7.0]]).tolist()
    ['low', 'high']
    """

    _settings = MPMSettings
    _learner = fit_mpm

    reg: float | str = MPMSettings.reg
    reg_kind: str = MPMSettings.reg_kind
    rho: float = MPMSettings.rho
    nu: float = MPMSettings.nu


@dataclass(kw_only=True, eq=False, repr=False)
class TMPM(SpaceLabeler):
    """Transductive minimax probability machine (Huang et al., 2014).

    Parameters
    ----------
    reg : float or "auto"
        The strength of the regulariser, the paper's lambda.
    reg_kind : {"auto", "diagonal", "isotropic", "identity"}
        What `reg` multiplies: each column's variance, their mean, or 1. "auto" takes the first for
        plain columns, the second after an SVD and the third with a kernel.
    class_ratio : float, "labels" or "auto"
        The share of `classes_[1]` among the unlabelled rows: given, as in the labels, or estimated.
    label_share : float
        The least share of the total weight that the labelled rows hold.
    start : {"search", "mpm"}
        "mpm" is the paper's: the MPM of the labelled rows. "search" also tries the data's own main splits,
        and lets the labels choose. It applies to plain columns with bulk switching.
    switching : {"bulk", "pairs"}
        "pairs" switches one pair at a time, as in Algorithm 1, and records each. For small data.
    max_iter : int
        The most rounds to run.
    kernel, gamma, degree, coef0, n_components, reduction, manifold, n_neighbors
        The feature space; see docs/features.md.
    unlabeled : object
        The value in y that marks an unlabelled row. None and NaN always do.
    spellings : {"merge", "keep"} or None
        Whether labels that are spelt alike, such as "Aa" and "AA", are one class; see docs/python.md.
    random_state : int, RandomState or None
        Chooses the sample.

    Attributes
    ----------
    transduction_ : array
        A label for every training row. Given labels are kept.
    kappa_, bound_ : float
        The objective, and kappa^2 / (1 + kappa^2). They describe the assigned labels, not accuracy.
    minimax_intercept_ : float
        The paper's b. `intercept_` is instead the cut that keeps the class ratio.
    history_ : list of dict
        `kappa`, `bound` and `switched_pairs` for each round on all rows.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [7.0], [8.0], [9.0]]
    >>> TMPM(reg=0.1, class_ratio=0.5).fit(X, [0, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 1, 1, 1])
    """

    _settings = TMPMSettings
    _learner = fit_tmpm

    reg: float | str = TMPMSettings.reg
    reg_kind: str = TMPMSettings.reg_kind
    class_ratio: float | str = TMPMSettings.class_ratio
    label_share: float = TMPMSettings.label_share
    start: str = TMPMSettings.start
    switching: str = TMPMSettings.switching
    max_iter: int = TMPMSettings.max_iter
