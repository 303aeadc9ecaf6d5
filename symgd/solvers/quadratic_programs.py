"""Clarabel, for large linear programs and convex quadratic ones."""

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.graph.structure import degree
from symgd.solvers.hessians import diagonal
from symgd.solvers.hessians import scaled as in_scale
from symgd.solvers.linalg import FLAT, Factored, Matrix
from symgd.solvers.scaling import End, Scaled


def by_clarabel(scaled: Scaled) -> End | None:
    """None for a problem of another kind, or one that has no solution."""
    objective, constraints, z = scaled.problem.objective, scaled.constraints, scaled.start
    if degree(objective.root, objective.inputs) > 2 or not constraints.are_linear:
        return None
    import clarabel
    from scipy.sparse import eye_array, vstack

    n, m, (rows, columns, entries) = len(z), len(constraints), scaled.hessian()
    upper = Matrix(columns, rows, entries(z, 1, np.zeros(m)), (n, n))
    if not _is_convex(upper):
        return None
    # The unknown is the step from z, and the equalities come first.
    jacobian = Matrix(scaled.rows, scaled.columns, scaled.jacobian(z), (m, n)).sparse()
    limits = np.concatenate([-scaled.excesses(z), scaled.high - z, z - scaled.low])
    equal = np.concatenate([constraints.equal, np.zeros(2 * n, bool)])
    order = np.argsort(~equal, kind="stable")
    order = order[np.isfinite(limits[order])]
    matrix = vstack([jacobian, eye_array(n), -eye_array(n)], format="csr")[order].tocsc()
    cones = [clarabel.ZeroConeT(equal.sum()), clarabel.NonnegativeConeT(len(order) - equal.sum())]
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-11, 1e-11
    solver = clarabel.DefaultSolver(
        upper.sparse().tocsc(), scaled.gradient(z), matrix, limits[order], cones, settings
    )
    found = solver.solve()
    if found.status not in (clarabel.SolverStatus.Solved, clarabel.SolverStatus.AlmostSolved):
        return None
    multipliers: Array = np.zeros(len(limits))
    multipliers[order] = found.z
    return scaled.end(z + found.x, multipliers[:m], True, "clarabel")


def _is_convex(upper: Matrix) -> bool:
    sizes = np.sqrt(np.abs(diagonal(upper)))
    unit = in_scale(upper, np.where(sizes > 0, sizes, 1), np.ones(len(sizes), bool))
    return Factored(unit, None).shift < FLAT
