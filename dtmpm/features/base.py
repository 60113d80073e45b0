"""What every fitted feature map offers."""

from typing import ClassVar, Protocol

from dtmpm.core.arrays import Matrix


class FeatureMap(Protocol):
    """A row-wise map from numbers to numbers.

    Each is a frozen dataclass whose fields are arrays, sparse arrays or JSON values, which lets
    `store.archives` save any of them without pickle. `kind` names it in model files and never changes.
    """

    kind: ClassVar[str]

    @property
    def n_outputs(self) -> int: ...

    def __call__(self, X: Matrix) -> Matrix: ...
