"""Uno, with exact sparse derivatives: sequential quadratic programs, or an interior point."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from symgd.arithmetic.floats import Array
from symgd.problem import Visit
from symgd.solvers.scaling import End, Scaled, Undefined

PRESETS = {"sqp": "filtersqp", "interior-point": "ipopt"}
_OPTIONS = {
    "logger": "SILENT",
    "handle_interrupts": False,  # Python's own handler raises, in the next callback
    "use_function_scaling": False,
    "bound_relaxation_factor": 0.0,  # a bound may be the edge of the domain
    "TR_radius": 1.0,
}
_FAR = 1e6  # times the start; a run that goes farther is stopped while floats still see the way
# Uno's Fortran keeps state between calls, so only one thread may be inside it.
_LOCK = threading.Lock()


def by_uno(scaled: Scaled, multipliers: Array | None, method: str, visit: Visit) -> End:
    import unopy

    errors: list[BaseException] = []
    waiting: list[Array] = []

    def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
        """Uno takes any exception for an undefined point, so others are kept until it returns."""

        def call(*arguments: Any) -> Any:
            try:
                return function(*arguments)
            except Undefined:
                raise
            except BaseException as error:
                errors.append(error)
                raise unopy.UserTermination from None

        return call

    def filling(function: Callable[..., Array]) -> Callable[..., Any]:
        return guarded(lambda *arguments: np.copyto(arguments[-2], function(*arguments[:-2])))

    def accepted(z: Array, *_: Any) -> None:
        x = scaled.accept(z[:n])
        if method == "sqp":  # its state would not survive another solve, and it is soon over
            waiting.append(x)
            return
        _LOCK.release()  # the user's callback may solve another problem, or wait for one
        try:
            visit(x)
        finally:
            _LOCK.acquire()

    n, equal, (rows, columns, hessian) = (
        len(scaled.start),
        scaled.constraints.equal,
        scaled.hessian(),
    )
    model = unopy.Model(unopy.PROBLEM_NONLINEAR, n, scaled.low, scaled.high)
    value = guarded(lambda z, _: scaled.value(z))
    model.set_objective(unopy.MINIMIZE, value, filling(scaled.gradient))
    sides = np.where(equal, 0.0, -np.inf), np.zeros(len(equal))
    jacobian = len(scaled.rows), scaled.rows, scaled.columns, filling(scaled.jacobian)
    model.set_constraints(len(equal), filling(scaled.excesses), *sides, *jacobian)
    model.set_lagrangian_hessian(len(rows), unopy.LOWER_TRIANGLE, rows, columns, filling(hessian))
    model.set_lagrangian_sign_convention(unopy.MULTIPLIER_POSITIVE)
    model.set_initial_primal_iterate(scaled.start)
    if multipliers is not None:
        model.set_initial_dual_iterate(multipliers * scaled.weight / scaled.row_weights)
    solver = unopy.UnoSolver()
    solver.set_preset(PRESETS[method])
    # Each bound and row leaves its own gap, so many of them must each leave less.
    accuracy = min(1e-8, max(1e-12, 2 * scaled.problem.tol * scaled.height / (n + len(equal))))
    limits = {"max_iterations": 300 + min(n, 3000), "dual_tolerance": accuracy}
    limits["diverging_iterate_threshold"] = _FAR * max(1.0, float(np.abs(scaled.start).max()))
    for name, setting in (_OPTIONS | limits).items():
        solver.set_option(name, setting)
    solver.set_notify_acceptable_iterate_callback(guarded(accepted))
    with _LOCK:
        found = solver.optimize(model)
    if errors:
        raise errors[0]
    for x in waiting:
        visit(x)
    solved = found.solution_status == unopy.SolutionStatus.FEASIBLE_KKT_POINT
    z, duals = np.array(found.primal_solution), np.array(found.constraint_dual_solution)
    return scaled.end(z[:n], duals, solved, method)
