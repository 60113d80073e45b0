"""What a user may ask of `auto`, and the labels that each choice needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dtmpm.core.arrays import Ints
from dtmpm.errors import InputError, Remedy, SettingError
from dtmpm.learners.checks import require_choice, require_count, require_number
from dtmpm.learners.one_vs_rest import require_two_classes

GOALS = ("accuracy", "balanced")


@dataclass(frozen=True, kw_only=True)
class AutoSettings:
    reg: float | str = "auto"
    class_ratio: float | str = "auto"
    goal: str = "accuracy"
    curved: bool = True
    random_state: int = 0

    def __post_init__(self) -> None:
        require_number("reg", self.reg, words=["auto"])
        if not isinstance(self.reg, str) and not 1e-6 <= self.reg <= 1e6:
            raise SettingError("reg", f"must lie between 1e-6 and 1e6 for the auto method, not {self.reg!r}.")
        require_number("class_ratio", self.class_ratio, below=1, words=["labels", "auto"])
        require_choice("goal", self.goal, GOALS)
        if self.goal != "accuracy" and self.class_ratio != "auto":
            raise SettingError("goal", "and a class ratio both place the cut. Leave one out.")
        if not isinstance(self.curved, bool | np.bool_):
            raise SettingError("curved", f"must be true or false, not {self.curved!r}.")
        require_count("random_state", self.random_state, least=0)


def require_classes(counts: Sequence[int] | Ints, settings: AutoSettings, is_guided: bool) -> None:
    if settings.class_ratio == "labels" or not (is_guided or (len(counts) == 2 and counts[1])):
        require_two_classes(counts)
    if len(counts) > 2 and settings.class_ratio != "auto":
        raise InputError(
            f"A class ratio can be given only for two classes, and there are {len(counts)}. Leave it out, or",
            Remedy("positive", when="to set one class against the rest"),
        )
