"""Where llvmlite has no wheel, does not load, or may not run its code."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

# Each kind of work that is compiled, all at once, so that threads race to find the fault.
WORK = """
import json
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from symgd import Formula, fit, minimize, sweep
from symgd.arithmetic import programs

programs.COMPILE, programs.COMPILE_STEP = -1, 0
x = np.linspace(0, 3, 9000)
decay, start = {"x": x, "y": 2 * np.exp(-x) + np.sin(99 * x) / 50}, {"a": 1, "k": 2}
bowl, chain = "(x-1)^2 + cosh(y)", "sum((x[i] - 1)^2 + cos(x[i]*x[i+1]), i, 0, 298)"
jobs = [
    lambda: minimize(bowl, [0, 1], "adam", lr=0.001, steps=900).x,
    lambda: minimize(chain, {"x": 0.5}, "gd", lr=0.01, steps=20).x,
    lambda: sweep(bowl, None, "gd", starts=40, bounds=(-1, 1), lr=0.001, steps=2000, workers=2).x,
    lambda: fit("y = a*exp(-k*x)", decay, start).x,
    lambda: fit("y = a*exp(-k*x)", decay, start, method="adam", batch_size=50, steps=200).x,
    lambda: Formula("x/sqrt(1 + x^2)").fun([*x[:9], 1e200]),
    lambda: Formula("+".join(f"sin({k}*x*y)" for k in range(40))).jac([0.3, 0.4]),
]
with ThreadPoolExecutor(len(jobs)) as pool:
    print(json.dumps(np.hstack(list(pool.map(lambda job: job().ravel(), jobs))).tolist()))
"""
CANNOT_REFUSE = 77
FAULTS = {
    "absent": "import sys; sys.modules['llvmlite'] = None",
    "no shared library": "import llvmlite.utils as u; u.get_library_name = lambda: 'missing.so'",
    "too old": "import llvmlite.binding as llvm; llvm.llvm_version_info = (15, 0, 7)",
    "no executable memory": f"""
import ctypes, sys
import llvmlite.binding as llvm
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if sys.platform != 'linux' or ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    sys.exit({CANNOT_REFUSE})
""",
}


def work_after(fault):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", fault + WORK]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == CANNOT_REFUSE:
        pytest.skip("this system cannot be told to refuse executable memory")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr.splitlines()


@pytest.fixture(scope="module")
def compiled():
    pytest.importorskip("llvmlite")
    results, said = work_after("")
    assert not said
    return results


@pytest.mark.parametrize("fault", FAULTS)
def test_the_interpreter_does_the_work_and_says_so_once(fault, compiled):
    results, said = work_after(FAULTS[fault])
    np.testing.assert_allclose(results, compiled, rtol=1e-9, equal_nan=False)
    assert len(said) == 1 and "cannot compile" in said[0]


@pytest.mark.parametrize(
    ("system", "machine", "implementation", "minors_with_a_wheel"),
    [
        ("linux", "x86_64", "CPython", range(11, 16)),
        ("linux", "aarch64", "CPython", range(11, 16)),
        ("darwin", "arm64", "CPython", range(11, 16)),
        ("darwin", "x86_64", "CPython", range(11, 14)),
        ("win32", "AMD64", "CPython", range(11, 16)),
        ("win32", "ARM64", "CPython", range(12, 15)),
        ("win32", "x86", "CPython", []),
        ("linux", "i686", "CPython", []),
        ("linux", "armv7l", "CPython", []),
        ("linux", "ppc64le", "CPython", []),
        ("freebsd14", "amd64", "CPython", []),
        ("linux", "x86_64", "PyPy", []),
    ],
)
def test_llvmlite_is_required_only_where_it_has_a_wheel(
    system, machine, implementation, minors_with_a_wheel
):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    needs = map(Requirement, project["project"]["dependencies"])
    (marker,) = (need.marker for need in needs if need.name == "llvmlite")
    platform = {
        "sys_platform": system,
        "platform_machine": machine,
        "platform_python_implementation": implementation,
    }
    for minor in range(11, 17):
        required = marker.evaluate(platform | {"python_version": f"3.{minor}"})
        assert required == (minor in minors_with_a_wheel), minor
