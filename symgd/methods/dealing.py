"""The rows of a table, laid end to end in the order in which batches will read them."""

from collections.abc import Sequence
from concurrent.futures import Future

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.programs import cores, pool

_DEAL = 1 << 16  # rows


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
        self._ahead: Future[list[Array]] | None = None
        self.prepare()

    def prepare(self) -> None:
        """Have another thread shuffle a long table for the next deal."""
        if self._long and self._shuffle and cores() > 1 and self._ahead is None:
            self._ahead = pool().submit(self._epochs, 1)

    def deal(self, steps: int) -> list[Array]:
        """The columns for the next epoch or more. About `steps` more batches will be wanted."""
        epochs = max(1, min(steps // self._batches, _DEAL // self._length))
        columns = self._ahead.result() if self._ahead else self._epochs(epochs)
        self._ahead = None
        if steps > self._batches:
            self.prepare()
        return columns

    def _epochs(self, count: int) -> list[Array]:
        if self._long and not self._shuffle:
            return self._columns
        order = np.tile(np.arange(self._length), (count, 1))
        marks = [(order < self._rows).ravel().astype(float)] if self.padded else []
        if self._shuffle:
            real = order[:, : self._rows]
            self._shuffle.permuted(real, axis=1, out=real)
        return [column.take(order.ravel(), mode="clip") for column in self._columns] + marks
