import json
from pathlib import Path

import pytest

from symgd.arithmetic import plans, programs, rows
from symgd.engine import fused_step


def pytest_configure(config):
    config.addinivalue_line("markers", "cases(name): run once for each case in tests/cases/")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("cases"):
        path = Path(__file__).parent / "cases" / f"{marker.args[0]}.json"
        cases = json.loads(path.read_text("utf-8"))
        metafunc.parametrize("case", cases, ids=[c.get("name") or c["text"] for c in cases])


@pytest.fixture
def compile_cost(monkeypatch):
    """Call with -1 to compile everything at once, or with inf to compile nothing."""

    def forget():
        programs.forget_code()
        rows.shared_rows.cache_clear()
        plans.shared_plan.cache_clear()
        fused_step.stepper_switch.cache_clear()

    def set_cost(cost):
        monkeypatch.setattr(programs, "COMPILE", cost)
        monkeypatch.setattr(programs, "COMPILE_STEP", 0)
        forget()

    yield set_cost
    forget()
