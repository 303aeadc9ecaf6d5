"""Random text in matrix notation, from any source of choices."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph.indices import Shape
from symgd.testing.grammar import Choose, random_step

# <n m> is a part of that shape, where n and m are those of the result and k is any size.
_POSITIVE = "({0}@transpose({0}) + eye(n))"
_FORMS = [
    [
        *(f"{name}(<k>)" for name in ("sum", "mean", "max", "min", "logsumexp", "norm")),
        *("norm(<k>, 1)", "norm(<k>, inf)", "norm(<k j>, 'fro')^2", "sum(<k j>)", "<k>@<k>"),
        *("tr(<k k>)", "det(<k k>)", "logdet(<+k>)", "<k>[k-1]", "<k j>[0, j-1]"),
        "sum(<k>[i]*<k+1>[i+1], i, 0, k-1)",
        "sum(sum(<k>[p]*<k j>[q, 0], q, 0, p), p, 0, k-1)",
    ],
    [
        *("<n k>@<k>", "<k>@<k n>", "softmax(<n>)", "diff(<n+1>)", "diag(<n n>)"),
        *(f"{name}(<n k>, axis=1)" for name in ("sum", "max", "logsumexp", "norm")),
        *("mean(<k n>, axis=0)", "<n+1>[1:]", "<n>[::-1]", "<k n>[k-1]", "<n k>[:, 0]"),
        *("<k>[{picks}]", "solve(<+n>, <n>)", "<>*<n>", "<n> + <>", "{list}"),
    ],
    [
        *("<n k>@<k m>", "transpose(<m n>)", "<n m> + <m>", "<n m>.*<m>", "<>*<n m>"),
        *("softmax(<n m>, axis=1)", "diff(<n+1 m>, axis=0)", "<n m+1>[:, :-1]"),
        *("diag(<n>)@<n m>", "inv(<+n>)@<n m>", "<k m>[{picks}]"),
    ],
]


class ArrayText:
    """Writes formulas in variables of some `shapes`. `params` gathers the data that they use."""

    def __init__(self, choose: Choose, shapes: Mapping[str, Shape], calls: Sequence[str]) -> None:
        self._choose, self._shapes, self._calls = choose, shapes, calls
        sizes = {2, *(size for shape in shapes.values() for size in shape)}
        self._sizes = [*sorted(sizes), max(sizes) + 3]  # the last is that of the data alone
        self.params: dict[str, Array] = {}

    def of(self, shape: Shape, size: int) -> str:
        """A part with some shape, of about `size` steps."""
        if not size:
            return self._leaf(shape)
        if self._choose([False, True]):
            form, sizes = random_step(self._choose, self._calls, size)
            form = re.sub(r"[*/^]", r".\g<0>", form) if shape else form
            return form.format(*(self.of(shape, some) for some in sizes))
        form = self._choose(_FORMS[len(shape)])
        known = dict(zip("nm", shape, strict=False)) | {s: self._choose(self._sizes) for s in "kj"}
        form = form.format(
            picks=[place**2 % known["k"] for place in range(known.get("n", 0))],
            list=f"[{', '.join(['<>'] * known.get('n', 0))}]",
        )
        form = re.sub(r"\b([nmkj])([-+]1)?\b", lambda s: str(known[s[1]] + int(s[2] or 0)), form)
        share = (size - 1) // form.count("<")

        def part(found: re.Match[str]) -> str:
            own = tuple(map(int, found[1].split()))
            if found[1].startswith("+"):  # a matrix that is safe to invert
                return _POSITIVE.replace("(n)", f"({own[0]})").format(
                    f"({self.of(own * 2, share)})"
                )
            return f"({self.of(own, share)})"

        return re.sub("<(.*?)>", part, form)

    def _leaf(self, shape: Shape) -> str:
        if shape and not self._choose(range(1, 6)) % 5:
            return self._data(shape)
        name = self._choose(sorted(self._shapes, key=lambda name: self._shapes[name] != shape))
        own = self._shapes[name]
        if own == shape:
            return str(name)
        if len(own) == len(shape) > 0:
            left = f"{self._data((shape[0], own[0]))}@{name}"
            return f"({left}@{self._data((own[1], shape[1]))})" if shape[1:] else f"({left})"
        one = f"sum({self._data(own)}.*{name})" if own else name
        return f"({one}*{self._data(shape)})" if shape else one

    def _data(self, shape: Shape) -> str:
        name = "C_" + "_".join(map(str, shape))
        self.params[name] = np.sin(1.0 + np.arange(math.prod(shape)) ** 2).round(2).reshape(shape)
        return name
