"""The rows of a table, laid end to end in the order in which batches will read them."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.threads import cores, pool

_DEAL = 1 << 16  # rows


@dataclass(frozen=True)
class Batches:
    """How the rows of a table are dealt out. A `mean` loss is divided by its own batch's size."""

    size: int
    shuffle: np.random.Generator | None = None
    mean: bool = False


class Dealer:
    """A short table is dealt many epochs at a time, so that they all run in one native call.

    Each of its epochs is then `padded` to whole batches, and a last column marks the real rows.
    """

    def __init__(
        self, columns: Sequence[Array], size: int, shuffle: np.random.Generator | None
    ) -> None:
        self._columns, self._rows = list(columns), len(columns[0])
        self._shuffle = shuffle if size < self._rows else None
        self._batches = -(-self._rows // size)
        self._long = self._rows > _DEAL // 2
        self._length = self._rows if self._long else self._batches * size
        self.padded = self._length > self._rows
        self._ahead: Future[Any] | None = None
        self._look_ahead()

    def deal(self, steps: int) -> list[Array]:
        """The columns for the next epoch or more. About `steps` more batches will be wanted."""
        if self._long and not self._shuffle:
            return self._columns
        epochs = max(1, min(steps // self._batches, _DEAL // self._length))
        order, self._ahead = self._ahead.result() if self._ahead else self._order(epochs), None
        if steps > self._batches:
            self._look_ahead()
        marks = [(order < self._rows).astype(float)] if self.padded else []
        return [column.take(order, mode="clip") for column in self._columns] + marks

    def _look_ahead(self) -> None:
        """Have another thread shuffle a long table for the next deal."""
        if self._long and self._shuffle and cores() > 1:
            self._ahead = pool().submit(self._order, 1)

    def _order(self, epochs: int) -> Any:
        """The numbers of the rows. Those past the end are padding."""
        order = np.arange(self._length)[None]
        order = order.repeat(epochs, axis=0) if epochs > 1 else order
        if self._shuffle:
            real = order[:, : self._rows]
            self._shuffle.permuted(real, axis=1, out=real)
        return order.ravel()
