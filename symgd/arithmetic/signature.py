"""The inputs of a graph as one vector, and programs that take that vector."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgd.arithmetic.arrays import Data
from symgd.arithmetic.programs import Program
from symgd.arithmetic.row_blocks import array_program
from symgd.graph.indices import Axes, axes_of, count
from symgd.graph.nodes import Node

_NOTHING = np.empty(0)


class Signature:
    """The inputs that make up x, and what else a graph may read. Indices need `data`.

    Any `weights` follow x in the vector, but nothing is differentiated by them.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        parameters: Mapping[Node, Any],
        data: Data | None,
        weights: Sequence[Node] = (),
    ) -> None:
        self.inputs, self.parameters, self.data = inputs, parameters, data
        self.given = [*inputs, *weights]
        self.axes: Sequence[Axes] = [*map(axes_of, inputs)] if data else [()] * len(inputs)
        self.size = sum(map(count, self.axes)) if data else len(inputs)

    def program(
        self, outputs: Sequence[Node], axes: Sequence[Axes] | None = None, more: Sequence[Node] = ()
    ) -> Callable[..., Any]:
        """The function from x, and a vector for any `more` inputs, to the outputs end to end."""
        parameters = self.parameters.values()
        if self.data is None:
            run = Program([*self.given, *self.parameters, *more], outputs, self.size)
            return lambda x, v=_NOTHING: run([*x.tolist(), *parameters, *v.tolist()])
        groups = [self.given, [*self.parameters, *more]]
        shaped = list(zip(outputs, axes or map(axes_of, outputs), strict=True))
        on_arrays = array_program(groups if groups[1] else groups[:1], shaped, self.data)
        if not parameters:
            return on_arrays
        return lambda x, v=_NOTHING: on_arrays(x, np.concatenate([*map(np.ravel, parameters), v]))
