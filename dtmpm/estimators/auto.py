"""The default method as an estimator."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from dtmpm.data.readers.frames import TEXT_COLUMN
from dtmpm.data.readers.options import TableOptions
from dtmpm.estimators.base import Labeler
from dtmpm.learners.auto.fit import fit_auto
from dtmpm.learners.auto.settings import AutoSettings


@dataclass(kw_only=True, eq=False, repr=False)
class AutoLabeler(Labeler):
    """Label rows from a few labels and nothing else, for any number of classes; see docs/auto.md.

    It prepares the columns, fits a few candidates that use the unlabelled rows in different ways or
    not at all, and averages them by how well each predicts labels that it has not seen. Given labels
    of one class only, it looks for the rest of that class; see docs/python.md.

    Parameters
    ----------
    reg : float or "auto"
        The variance of the noise over that of the scores. "auto" tries 1/2, 1/12 and 1/72.
    class_ratio : float, "labels" or "auto"
        The share of the unlabelled rows to put in `classes_[1]`: given, as in the labels, or left to
        the scores. With more than two classes, only "auto".
    goal : "accuracy" or "balanced"
        Make the fewest mistakes, or find as much of each class as of any other, however rare.
    curved : bool
        Whether trees and a kernel may join the ensemble. Giving `reg` leaves them out too.
    embed : column name, list of them, or True for a list of strings
        Texts to embed with a pretrained model, besides counting their words; see docs/text.md.
    embedding_model : str or None
        A Hugging Face name or a folder. The default is downloaded when it is first used.
    embed_all : bool
        Embed every row, as is done unless `embed_sparingly` is set.
    embed_sparingly : bool
        Beyond 20,000 rows, embed only those that their words leave in doubt. It costs about 1.2 points.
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
    class_ratio_, ratio_interval_
        The estimated share of `classes_[1]` and its 95% interval; with more classes, one of each a class.
    error_estimate_, error_interval_, baseline_error_, baseline_interval_
        The estimated error on the unlabelled rows with its 95% interval, and those of a model that
        uses the labels alone.
    chosen_ : str
        The candidate with the largest weight.
    candidates_ : list of dict
        Each candidate's name, weight and held-out loss.
    explanation_ : list of str
        What was done and why.

    Examples
    --------
    >>> import numpy as np
    >>> truth = np.arange(400) % 2
    >>> X = np.random.default_rng(0).normal(size=(400, 5)) + 4 * truth[:, None]
    >>> y = np.where(np.arange(400) < 12, truth, -1)
    >>> bool((AutoLabeler().fit(X, y).transduction_ == truth).all())
    True
    """

    _settings = AutoSettings
    _learner = fit_auto
    _not_settings = (*Labeler._not_settings, "embed", "embedding_model", "embed_all", "embed_sparingly")
    _takes_one_class = True

    reg: float | str = AutoSettings.reg
    class_ratio: float | str = AutoSettings.class_ratio
    goal: str = AutoSettings.goal
    curved: bool = AutoSettings.curved
    embed: bool | str | Sequence[str] | None = None
    embedding_model: str | None = None
    embed_all: bool = False
    embed_sparingly: bool = False

    def _table_options(self) -> TableOptions:
        embed = [TEXT_COLUMN] if self.embed is True else self.embed or ()
        return TableOptions(
            embed=(embed,) if isinstance(embed, str) else tuple(embed),
            embedding_model=self.embedding_model and os.fspath(self.embedding_model),
            embed_all=self.embed_all or None,
            embed_sparingly=self.embed_sparingly or None,
        )
