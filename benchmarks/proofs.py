"""Proving a global minimum, beside SCIP."""

import json
import math
import operator
from pathlib import Path

import pyscipopt
from case import Case

import symgd
from symgd.arithmetic.floats import OPERATORS
from symgd.graph.tape import Arithmetic, Tape, evaluator

PROBLEMS = json.loads((Path(__file__).parents[1] / "tests/cases/global.json").read_text())


def _scip_function(op):
    if op.name == "pi":
        return lambda: math.pi
    if op.name == "pow" or op.name in OPERATORS:
        return OPERATORS.get(op.name, operator.pow)
    return lambda x: getattr(math if isinstance(x, float) else pyscipopt, op.name)(x)


def _tape(problem):
    formula = symgd.Formula(problem["formula"], list(problem["bounds"]))
    return evaluator(Tape(formula.inputs, [formula.written]), Arithmetic(float, _scip_function))


def _row(work, problems, rounds):
    """Round k takes problem k, so that with one round for each the median is over the problems."""
    expressions = [_tape(problem) for problem in problems]  # SCIP is not charged for reading text

    def ours(k):
        problem = problems[k % len(problems)]
        text = f"{problem['formula']} + {k}/1000"
        result = symgd.minimize(text, method="global", bounds=problem["bounds"])
        assert result.proved

    def theirs(k):
        model = pyscipopt.Model()
        model.hideOutput()
        model.setParams({"limits/gap": 1e-6, "limits/absgap": 1e-6, "limits/time": 5})
        bounds = problems[k % len(problems)]["bounds"].values()
        (value,) = expressions[k % len(problems)]([model.addVar(lb=a, ub=b) for a, b in bounds])
        top = model.addVar(lb=None)
        model.addCons(value + k / 1000 <= top)
        model.setObjective(top)
        model.optimize()
        return model.getDualbound()

    return Case(work, "SCIP, to 1e-6 or 5 s", ours, theirs, rounds)


def cases():
    camel = [problem for problem in PROBLEMS if problem["name"] == "six_hump_camel"]
    return [
        _row("Prove the six-hump camel's minimum, from text", camel, 7),
        _row(f"Prove a minimum: median of {len(PROBLEMS)} functions", PROBLEMS, len(PROBLEMS)),
    ]
