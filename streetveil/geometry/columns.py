"""Tables held as one array a column."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


class Columns:
    """A base for dataclasses whose fields are all arrays with a row for each item."""

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    def __getitem__(self, which: NDArray[Any] | slice) -> Self:
        return type(self)(**{name: column[which] for name, column in vars(self).items()})

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        return cls(**{name: np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])})
