"""SciPy's SLSQP, which stands in where Uno has no wheel. Its matrices are dense."""

from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.arithmetic.plans import require_room
from symgd.lagrangian import Mask
from symgd.problem import Visit
from symgd.solvers.linalg import Matrix
from symgd.solvers.scaling import End, Scaled, Undefined

_WALL = 1e30  # in place of what is undefined


def by_slsqp(scaled: Scaled, visit: Visit) -> End:
    from scipy.optimize import Bounds, minimize

    equal = scaled.constraints.equal
    shape = len(equal), len(scaled.start)
    require_room((sum(shape), 10 * shape[1]), "without the package unopy, the solver's matrices")

    def value(z: Array) -> float:
        try:
            return scaled.value(z)
        except Undefined:
            return _WALL

    def group(kind: str, rows: Mask) -> dict[str, Any]:
        def room(z: Array) -> Array:
            try:
                return -scaled.excesses(z)[rows]
            except Undefined:
                return np.full(rows.sum(), -_WALL)

        def jacobian(z: Array) -> Array:
            return -Matrix(scaled.rows, scaled.columns, scaled.jacobian(z), shape).dense()[rows]

        return {"type": kind, "fun": room, "jac": jacobian}

    found = minimize(
        value,
        scaled.start,
        jac=scaled.gradient,
        method="SLSQP",
        bounds=Bounds(scaled.low, scaled.high),
        constraints=[group(*kind) for kind in [("eq", equal), ("ineq", ~equal)] if kind[1].any()],
        callback=lambda z: visit(scaled.accept(z)) if np.isfinite(z).all() else None,
        options={"ftol": 1e-13, "maxiter": 500},
    )
    multipliers = np.zeros(len(equal))
    multipliers[np.argsort(~equal, kind="stable")] = found.multipliers
    return scaled.end(found.x, multipliers, found.success, "slsqp")
