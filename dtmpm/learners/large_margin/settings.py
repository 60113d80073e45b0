"""The settings of large-margin learning."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from dtmpm.core.losses import LOSSES, Loss
from dtmpm.errors import SettingError
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.space import SpaceSettings

AUTO_GRIDS = {"C1": (0.1, 1.0, 10.0), "C2": (4.0, 20.0, 100.0), "C3": (0.1, 1.0, 10.0)}
STARTS = ("search", "svm", "centroid", "tmpm")
AUTO_STARTS = ("svm", "centroid")

_LARGEST_COST = 1e12

Cost = float | str | Sequence[float]


@dataclass(frozen=True, kw_only=True)
class LargeMarginSettings(SpaceSettings):
    """`dtmpm.LargeMargin` describes each field."""

    loss: str = "psi"
    loss_shape: float | None = None
    C1: Cost = 1.0
    C2: Cost = 100.0
    C3: Cost = 1.0
    start: str = "search"
    class_ratio: float | str | None = None
    standardize: bool = True
    n_perturbations: int | None = None
    tol: float = 1e-3
    max_iter: int = 200

    clips: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("loss", self.loss, LOSSES)
        if self.loss_shape is not None:
            self._check_shape(self.loss_shape)
        for name in AUTO_GRIDS:
            self._check_cost(name)
        require_choice("start", self.start, [*STARTS, "auto"])
        if self.class_ratio is not None:
            require_number("class_ratio", self.class_ratio, below=1, words=["labels"])
        if not isinstance(self.standardize, bool | np.bool_):
            raise SettingError("standardize", f"must be true or false, not {self.standardize!r}.")
        require_number("tol", self.tol, below=1)
        require_count("max_iter", self.max_iter)
        if self.n_perturbations is not None:
            require_count("n_perturbations", self.n_perturbations, least=2)
            if not self.tunes:
                raise SettingError("n_perturbations", "has no effect unless C1, C2, C3 or start is tuned.")

    def _check_cost(self, name: str) -> None:
        values = self.grid(name)
        for value in values:
            require_number(name, value, below=_LARGEST_COST, words=["auto"])
        if not values or "auto" in values:
            raise SettingError(name, f"must list one or more numbers, not {getattr(self, name)!r}.")

    def _check_shape(self, shape: float) -> None:
        limits = LOSSES[self.loss].shape_range
        if limits is None:
            raise SettingError("loss_shape", f"has no effect on the {self.loss} loss. Leave it out.")
        require_number("loss_shape", shape, below=limits[1])
        if shape <= limits[0]:
            raise SettingError(
                "loss_shape", f"must be above {limits[0]:g} for the {self.loss} loss, not {shape!r}."
            )

    @property
    def margin_loss(self) -> Loss:
        shape = {} if self.loss_shape is None else {"shape": float(self.loss_shape)}
        return LOSSES[self.loss](**shape)

    @property
    def starts(self) -> tuple[str, ...]:
        return AUTO_STARTS if self.start == "auto" else (self.start,)

    @property
    def tunes(self) -> bool:
        return self.start == "auto" or not all(isinstance(getattr(self, name), Real) for name in AUTO_GRIDS)

    def grid(self, name: str) -> tuple[Any, ...]:
        """Return the values of C1, C2 or C3 to choose from."""
        value = getattr(self, name)
        if isinstance(value, str) and value == "auto":
            return AUTO_GRIDS[name]
        is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
        return tuple(value) if is_list else (value,)
