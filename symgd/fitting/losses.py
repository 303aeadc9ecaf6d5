"""The losses: what each makes of a residual, and their sum over the rows as a `Formula`."""

from typing import Any

from symgd.fitting.model import Model
from symgd.formula import Formula
from symgd.graph import ops
from symgd.graph.indices import TOTAL, array, axes, reduction
from symgd.graph.nodes import DIV, ONE, POW, TWO, WHERE, ZERO, Node, Op, substitute, symbol
from symgd.report import show_list, suggestion

SQUARES = ("squares", "mean-squares")
ROBUST = ("absolute", "huber")
LOSSES = (*SQUARES, *ROBUST, "formula")


class _OwnOp(Op):
    """Outside the table, so that Huber's loss counts as smooth though it is made of pieces."""

    def __reduce__(self) -> Any:
        return self.name.upper()


CLIPPED = _OwnOp(
    "clipped",
    (lambda y, r, delta: WHERE(ops.ABS(r) <= delta, ONE, ZERO), None),
    lambda r, delta: ops.MIN(ops.MAX(r, -delta), delta),
)
HUBER = _OwnOp(
    "huber",
    (lambda y, r, delta: CLIPPED(r, delta), None),
    lambda r, delta: CLIPPED(r, delta) * (r - CLIPPED(r, delta) / 2),
)


def check_loss(loss: str, model: Model) -> None:
    if loss not in LOSSES:
        hint = suggestion(str(loss), LOSSES)
        raise ValueError(f"unknown loss {loss!r} (the losses are {show_list(LOSSES)}){hint}")
    if loss == "formula" and model.left is not None:
        raise ValueError(
            "with loss formula, the model is the loss of one row, and has no left side"
        )
    if loss != "formula" and model.left is None:
        raise ValueError(
            "the model needs a left side, as in y = a*x + b; "
            "if it is itself the loss of one row, use loss formula"
        )


def row_loss(model: Model, loss: str, delta: float | None = None) -> Node:
    """One row's share of the loss."""
    residual = model.residual
    if loss in SQUARES:
        square = POW(residual, TWO)
        return square if loss == "squares" else DIV(square, model.rows)
    if loss == "huber":
        assert delta
        return HUBER(residual, delta)
    return ops.ABS(residual) if loss == "absolute" else residual


def summed(body: Node, model: Model) -> Formula:
    """The sum of `body` over the rows of a model's data."""
    taken = {*model.data, *model.layout.names}

    def unused(name: str) -> str:
        return unused(name + "_") if name in taken else name

    index = symbol(unused("i"))
    arrays = {name: unused(name[1:]) if name.startswith("#") else name for name in model.data}
    cells = {symbol(name): ops.ELEMENT(symbol(own), index) for name, own in arrays.items()}
    written = ops.SUM(substitute([body], cells)[0], index, 0, model.rows - 1)
    rows = axes((model.rows,))
    terms = substitute([body], {symbol(name): array(own, rows) for name, own in arrays.items()})[0]
    columns = {arrays[name]: column for name, column in model.data.items()}
    return Formula.over_rows(written, reduction(TOTAL, terms, rows), model.layout, columns)
