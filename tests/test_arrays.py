"""Matrix notation through the front doors, against NumPy, SciPy and closed forms."""

import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, sparse, special

from symgd import Formula, FormulaError, compare, minimize, resolving, sweep
from symgd.arithmetic import plans, row_blocks
from symgd.arithmetic.native.machine import Compiled, can_compile
from symgd.reading import problems

RNG = np.random.default_rng(1)
A, B, Q = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 2)), RNG.normal(size=(3, 3))
S = Q @ Q.T + np.eye(3)
b, c, y = RNG.normal(size=5), RNG.normal(size=3), np.array([1.0, -1, 1, 1, -1])
x, W, k = np.array([0.7, -1.3, 0.4]), RNG.normal(size=(3, 2)), np.array([0, 1, 1, 0, 1])
DATA = {"A": A, "B": B, "Q": Q, "S": S, "b": b, "c": c, "y": y, "k": k, "n": 3}
norm = np.linalg.norm


@pytest.fixture(params=["written out", "with indices"])
def both_ways(request, monkeypatch):
    monkeypatch.setattr(resolving, "SHORT_SUMS", 10**4 if request.param == "written out" else -1)


def differences(f, at, h=1e-3):
    steps = h * np.eye(at.size).reshape(at.size, *at.shape)
    parts = [8 * (f(at + s) - f(at - s)) - f(at + 2 * s) + f(at - 2 * s) for s in steps]
    return np.array(parts) / (12 * h)


def given(names):
    return {name: DATA[name] for name in names}


# The texts, the data that they use, and the same in NumPy. The variable is x, or W if it is there.
SPELLINGS = [
    (
        [
            "1/2 x^T Q x - c^T x",
            "0.5*x'*Q*x - c'*x",
            "x.T @ Q @ x / 2 - c @ x",
            "½xᵀQx − cᵀx",
            "x^TQx/2 - dot(c, x)",
            r"\frac{1}{2}\mathbf{x}^\top Q\mathbf x - \langle c, x\rangle",
            r"\frac12\sum_{i=1}^{3}\sum_{j=1}^3 Q_{ij}x_ix_j - \sum_{i=1}^3 c_i x_i + 0||x||^2",
        ],
        "Qc",
        lambda x: x @ Q @ x / 2 - c @ x,
    ),
    (
        [
            "||Ax - b||^2",
            r"\|Ax-b\|_2^2",
            r"\left\lVert A x - b\right\rVert^2_2",
            "‖Ax − b‖²",
            "norm(A*x - b)^2",
            "np.sum((A@x - b)**2)",
            "(Ax-b)^{\\mathsf{T}}(Ax-b)",
            "r = Ax - b; r'r",
            "sum((sum(A[i,j]*x[j], j, 0, 2) - b[i])^2, i, 0, 4)",
            "sum((A[i]@x - b[i])^2, i, 0, 4)",
            "x^T A^T A x - 2 b^T A x + b@b",
        ],
        "Ab",
        lambda x: norm(A @ x - b) ** 2,
    ),
    (
        ["||x||_1 + ||Ax||_inf", r"norm1(x) + \|Ax\|_\infty", "sum(|x|) + norm(A@x, np.inf)"],
        "A",
        lambda x: norm(x, 1) + norm(A @ x, np.inf),
    ),
    (["||x||_3 + min(x)"], "", lambda x: norm(x, 3) + x.min()),
    (
        ["sum(log(1 + exp(-y*(A@x))))", "sum(softplus(-y.*(A*x)))", "5 mean(softplus(-y ⊙ (Ax)))"],
        "Ay",
        lambda x: np.logaddexp(0, -y * (A @ x)).sum(),
    ),
    (
        [
            "Z = A@W; sum(logsumexp(Z, axis=1)) - sum(Z[[0, 1, 2, 3, 4], k])",
            "Z = A@W; -sum(log(softmax(Z, axis=1))[i, k[i]], i, 0, 4)",
            "Z = A@W; sum(log(sum(exp(Z[i]))) - Z[i][k[i]], i, 0, 4)",
        ],
        "Ak",
        lambda w: (special.logsumexp(A @ w, axis=1) - (A @ w)[range(5), k]).sum(),
    ),
    (
        [r"\|AW - B\|_F^2", "tr((AW - B)^T (AW - B))", "norm(A@W - B, 'fro')^2"],
        "AB",
        lambda w: norm(A @ w - B) ** 2,
    ),
    (
        [
            "log det(W W^T + I) + c^T (W W^T + S)^{-1} c",
            "logdet(W@W.T + eye(3)) + c@solve(W@W.T + S, c)",
        ],
        "Sc",
        lambda w: np.linalg.slogdet(w @ w.T + np.eye(3))[1] + c @ np.linalg.solve(w @ w.T + S, c),
    ),
    (["det(W W^T) + tr(Q*Q^2*W*W')"], "Q", lambda w: np.trace(Q @ Q @ Q @ w @ w.T)),
    (
        [
            "sum((x[1:] - x[:n-1]^2)^2) + x[-1]",
            "sum((diff(x) + x[:-1] - x[0:2].^2)^2) + x[::-1][0] + 0n",
        ],
        "n",
        lambda x: norm(x[1:] - x[:-1] ** 2) ** 2 + x[-1],
    ),
    (
        ["sum(sum(1/norm(W[i] - W[j]), j, 0, i-1), i, 1, 2)"],
        "",
        lambda w: sum(1 / norm(w[i] - w[j]) for i in range(3) for j in range(i)),
    ),
    (
        ["sum(sum(||W[i] - W[j]||, j, 0, 2), i, 0, 2)"],
        "",
        lambda w: sum(norm(w[i] - w[j]) for i in range(3) for j in range(3)),
    ),
    (
        [
            "||[[1, 0, 2], [0, 3, 0]] x - [1, 2]^T||^2 + [1, 1, 1] x",
            r"\|\begin{bmatrix}1&0&2\\0&3&0\end{bmatrix}x - [1, 2]\|^2 + \mathbf{1}^T x",
        ],
        "",
        lambda x: (x[0] + 2 * x[2] - 1) ** 2 + (3 * x[1] - 2) ** 2 + x.sum(),
    ),
    (["sum(where(x > 0, sqrt(x), x^2))"], "", lambda x: x[0] ** 0.5 + x[1] ** 2 + x[2] ** 0.5),
    (
        ["log(sum(where(x > 0, sqrt(x), x^2))) + where(x[0] < 0, sum(log(x)), 0)"],
        "",
        lambda x: np.log(x[0] ** 0.5 + x[1] ** 2 + x[2] ** 0.5),
    ),
    (
        [r"\sum_{j=1}^2 \|W_{:,j}\|", "sum(norm(W, axis=0))", "||W[:, 0]|| + ||W[:, 1]||"],
        "",
        lambda w: norm(w, axis=0).sum(),
    ),
    (["sum(x ⊙ Qx)", "sum(x*Qx)", "x · (Qx)", "x⊤Qx", "x.'*Q*x"], "Q", lambda x: x @ Q @ x),
    (
        [r"\|W^TW - I_2\|_F^2", "np.linalg.norm(W.T@W - np.eye(2))**2"],
        "",
        lambda w: norm(w.T @ w - np.eye(2)) ** 2,
    ),
    (
        [r"\sum_{i=1}^5 (x^T A^{(i)} - b^{(i)})^2", r"\sum_{i=1}^5 (x \cdot A_i - b_i)^2"],
        "Ab",
        lambda x: norm(A @ x - b) ** 2,
    ),
    (
        [r"\|W\mathbf{1} - 2\mathbf{1}\|^2", "||W@ones(2) - 2||^2"],
        "",
        lambda w: norm(w.sum(axis=1) - 2) ** 2,
    ),
    (["||(A@W)[[0, 1, 4]]||_F^2"], "A", lambda w: norm((A @ w)[[0, 1, 4]]) ** 2),
    (["sum(log(x)[[0, 2, 2]])"], "", lambda x: np.log(x[[0, 2, 2]]).sum()),
]


@pytest.mark.parametrize(
    ("text", "names", "twin"), [(text, *rest) for texts, *rest in SPELLINGS for text in texts]
)
def test_spellings(text, names, twin, both_ways):
    name, at = ("W", W) if "W" in text else ("x", x)
    f = Formula(text, params=given(names), shapes={name: at.shape})
    assert f.fun(at) == pytest.approx(twin(at), rel=1e-10)
    assert f.jac({name: at}) == pytest.approx(differences(twin, at), rel=1e-6, abs=1e-8)
    assert Formula(str(f), params=f.params, shapes={name: at.shape}).fun(at) == pytest.approx(
        twin(at)
    )


@pytest.mark.parametrize(
    ("text", "names", "place", "message"),
    [
        ("||Ax - c||^2", "Ac", "-", "a vector of 5 and a vector of 3"),
        ("||A@b||^2 + x", "Ab", "@", "a 5 by 3 matrix and a vector of 5"),
        ("||Qx - c^T||^2", "Qc", "-", "a row of 3 and a vector of 3"),
        ("Ax - b", "Ab", "-", "one number"),
        ("sum(Q*S)*x", "QS", "*", "two meanings"),
        ("sum(Q^2)*x", "Q", "^", "two meanings"),
        ("sum(Q*c) + c@x", "Qc", "*", "two meanings"),
        ("c@Q^-1@x", "Qc", "^", "two meanings"),
        ("sum(x/Q)", "Q", "/", "two meanings"),
        ("sum(A*s)", "A", "*", "a number or a vector of 3"),
        ("norm(Q)*x", "Q", "n", "Frobenius"),
        ("x + sum(softmax(Q))", "Q", "softmax", "axis"),
        ("sum(np.max(Q, 1))*x", "Q", "np", "axis=1"),
        ("x + sum(Q, axis=2)", "Q", "sum", "no axis 2"),
        ("c^T I c x", "c", "I", "may be the identity"),
        ("‖c‖2 x", "c", "2", "the norm's order"),
        ("x ||c × c||", "c", "×", "cross product"),
        ("x sum(c) + c(2)", "c", "c(", "square brackets"),
        ("x ||c - [1 -2 3]||", "c", "[", "commas"),
        ("x*np.trace(Q*S)", "QS", "*", "a matrix product fits too"),
        ("det(A)*x", "A", "det", "square"),
        ("c_1*x + sum(c)", "c", "c_1", "from 0 or from 1"),
        ("sum(c) + sum(z)", "c", "sum(z)", "takes an array"),
        ("sum(c)*(1 + r)^T", "c", "^", "no transpose"),
        (r"\sum_{i=1}^3 c_i x + c_i", "c", "c_i", "outside its sum"),
    ],
)
def test_refusals_point_at_the_cause(text, names, place, message):
    with pytest.raises(FormulaError, match=message) as refusal:
        Formula(text, params=given(names))
    assert text[refusal.value.position :].startswith(place[0])


def test_a_mask_is_not_taken_for_positions():
    with pytest.raises(ValueError, match="k is a mask"):
        Formula("sum(x[k]^2)", params={"k": np.array([True, False, True])}, shapes={"x": 3})


def test_subscripts_in_a_family_are_elements():
    moves = ["x_{t+1} = x_t + u_t for t in 0..T-1", "x_0 = 1"]
    cost = r"\sum_{t=1}^{T} x_t^2 + \sum_{t=0}^{T-1} u_t^2"
    path = minimize(cost, 0, params={"T": 2}, constraints=moves)
    assert path["x"] == pytest.approx([1, 0.4, 0.2])  # by the Riccati recursion


def test_text_without_whole_arrays_keeps_its_reading():
    assert Formula("(x - mean)^2 + ||x| - |y||").fun({"x": 3, "mean": 1, "y": -5}) == 6
    f = Formula("(1 + c[0])^T + ||x| - |c[1]||", params=given("c"))
    assert f.fun({"T": 2, "x": 0}) == pytest.approx((1 + c[0]) ** 2 + abs(c[1]))
    assert sweep("||x||^2", {"x": [1, 2]}, lr=0.25, steps=1).x.tolist() == [[0.5], [1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\sum_{i=1}^{3} (x_i - i)^2", [1, 2, 3]),
        (r"\sum_{i=0}^2 (x_{i} - i)^2", [0, 1, 2]),
        (r"(x_1 - 5)^2 + \sum_{i=2}^3 (x_i - x_{i-1} - 1)^2", [5, 6, 7]),
    ],
)
def test_sums_in_latex(text, expected):
    assert minimize(text)["x"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("matrix", [A, A.tolist(), np.asfortranarray(A), sparse.csr_array(A)])
@pytest.mark.parametrize("target", [b, b[:, None]])
def test_ridge_regression(matrix, target, both_ways):
    result = minimize("||Ax - b||^2 + lam*||x||^2", params={"A": matrix, "b": target, "lam": 0.1})
    assert result.success
    assert result["x"] == pytest.approx(np.linalg.solve(A.T @ A + 0.1 * np.eye(3), A.T @ b))


def test_a_matrix_of_one_column_still_has_one_weight():
    result = minimize("||A@w - b||^2", params={"A": A[:, :1], "b": b})
    assert result["w"] == pytest.approx(np.linalg.lstsq(A[:, :1], b)[0])


def test_arrays_keep_their_shapes():
    result = minimize(
        "R = AW - B; ||R||_F^2 + t^2", {"W": np.zeros((3, 2)), "t": 1}, params=given("AB")
    )
    assert result["W"] == pytest.approx(np.linalg.lstsq(A, B)[0])
    assert result["W[2, 1]"] == result.point["W[2][1]"] == result["W"][2, 1]
    assert "W = [[" in repr(result) and "A = 5 by 3 values" in repr(result)
    assert pickle.loads(pickle.dumps(result)).formula.fun(result.x) == result.fun
    with pytest.raises(ValueError, match=r"W is a 3 by 2 matrix.* has a 2 by 3 matrix"):
        result.formula.fun({"W": W.T, "t": 0})


def test_a_bare_start_gives_the_shape_of_the_one_variable():
    assert minimize("x^T x - sum(x)", [1, 2]).x == pytest.approx([0.5, 0.5])
    assert minimize("||x - c||^2", np.zeros(3), params=given("c")).x == pytest.approx(c)


def test_bounds_in_the_shape_of_an_array():
    low, high = np.full((3, 2), -0.2), np.arange(6).reshape(3, 2) / 10
    result = minimize(
        "||W - C||_F^2", params={"C": W}, shapes={"W": (3, 2)}, bounds={"W": (low, high)}
    )
    assert result["W"] == pytest.approx(W.clip(low, high))


def test_constraints_that_are_arrays():
    result = minimize("c^T x", 0, constraints=["Ax <= b + 3", "-1 <= x <= 1"], params=given("Abc"))
    best = optimize.linprog(c, A, b + 3, bounds=(-1, 1))
    assert result.success and result.x == pytest.approx(best.x)
    assert result.multipliers["x <= 1"] == pytest.approx(-best.upper.marginals, abs=1e-7)


def test_families_of_constraints():
    moves = ["x[i+1] = x[i] + u[i] for i in 0..9", "x[0] = 0", "x[10] = 1"]
    result = minimize("sum(u[i]^2, i, 0, 9)", 0, constraints=moves)
    assert result["x"] == pytest.approx(np.linspace(0, 1, 11), abs=1e-7)
    assert result.multipliers["x[i + 1] = x[i] + u[i] for i in 0..9"] == pytest.approx([-0.2] * 10)
    pairs = "x[j] >= x[i] + 1 for i in 0..n-2, j in i+1..n-1"
    assert minimize("||x||^2", [0, 1, 2], constraints=pairs, params={"n": 3}).x == pytest.approx(
        [-1, 0, 1], abs=1e-7
    )


@pytest.mark.parametrize("hidden", [2, 30])
def test_adam_on_a_network_takes_numpys_steps(hidden):
    first = {"W": RNG.normal(size=(3, hidden)), "u": np.zeros(hidden), "v": RNG.normal(size=hidden)}
    result = minimize("mean((tanh(A@W + u)@v - y)^2)", first, "adam", params=given("Ay"), steps=300)
    point, m, s = np.concatenate([part.ravel() for part in first.values()]), 0, 0
    for t in range(1, 301):
        w, u, v = np.split(point, [3 * hidden, 4 * hidden])
        h = np.tanh(A @ w.reshape(3, -1) + u)
        back = np.outer(r := 2 * (h @ v - y) / 5, v) * (1 - h**2)
        g = np.concatenate([(A.T @ back).ravel(), back.sum(axis=0), r @ h])
        m, s = 0.9 * m + 0.1 * g, 0.999 * s + 0.001 * g**2
        point = point - 1e-3 * m / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-8)
    assert result.x == pytest.approx(point, rel=1e-8, abs=1e-10)


def test_sweeps_and_comparisons():
    step = x - 0.01 * 2 * A.T @ (A @ x - b)
    runs = sweep("||Ax - b||^2", {"x": x}, lr=[0.01, 0.02], steps=1, params=given("Ab"))
    assert runs.x[0, 0] == pytest.approx(step)
    race = compare("||Ax - b||^2", {"x": x}, ["gd", "cg"], lr=0.01, steps=1, params=given("Ab"))
    assert race["gd"].x == pytest.approx(step)


def test_the_gradient_of_a_norm_is_zero_at_zero(both_ways):
    assert Formula("||x|| + ||x||^2", shapes={"x": 3}).jac(0).tolist() == [0, 0, 0]


def test_nothing_overflows_in_a_softmax(both_ways):
    for text in ("logsumexp(x)", "log(sum(exp(x)))", "-log(softmax(x)[0]) + x[0]"):
        f = Formula(text, shapes={"x": 2})
        assert f.fun([1000, 1000]) == pytest.approx(1000 + math.log(2))
        assert f.jac([1000, 1000]) == pytest.approx([0.5, 0.5])


def test_tanh_of_a_matrix_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(resolving, "SHORT_SUMS", -1)
    z = np.array([[1e-200, -1e-9], [30, -300]])
    f = Formula("sum(tanh(Z).*C)", shapes={"Z": (2, 2)}, params={"C": [[1e200, 1e9], [1, 2]]})
    assert f.fun(z) == pytest.approx(-1, rel=1e-14)
    assert f.jac(z)[2:] == pytest.approx([1, 2] / np.cosh(z[1]) ** 2, rel=1e-13, abs=0)


@pytest.mark.parametrize("order", "CF")
def test_many_rows_go_by_blocks(order, monkeypatch):
    monkeypatch.setattr(row_blocks, "BLOCK_ELEMENTS", 1)
    rows, labels = np.array(RNG.normal(size=(3001, 3)), order=order), RNG.integers(0, 2, 3001)
    params = {"X": rows, "Y": np.eye(2)[labels]}
    found = []
    for threads in "13":
        monkeypatch.setenv("SYMGD_THREADS", threads)
        f = Formula(
            "sum(logsumexp(X@W, axis=1)) - sum(Y*(X@W))", params=params, shapes={"W": (3, 2)}
        )
        found.append(f.jac(W))
    p = special.softmax(rows @ W, axis=1)
    assert found[0] == pytest.approx((rows.T @ (p - params["Y"])).ravel())
    assert found[1] == pytest.approx(found[0], rel=1e-13)
    assert f.hess(W)[::2, ::2] == pytest.approx(rows.T * p.prod(axis=1) @ rows)


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("||X@x - t + mean(t)||^2", lambda rows, t: norm(rows @ x - t + t.mean()) ** 2),
        (
            "||(X@x)[[0, 1, 900]]||^2 + t[0]",
            lambda rows, t: norm(rows[[0, 1, 900]] @ x) ** 2 + t[0],
        ),
        ("||(X@x)[:-1] - t[1:]||^2", lambda rows, t: norm(rows[:-1] @ x - t[1:]) ** 2),
    ],
)
def test_rows_that_need_each_other_are_not_parted(text, twin, monkeypatch):
    monkeypatch.setattr(row_blocks, "BLOCK_ELEMENTS", 1)
    rows, t = RNG.normal(size=(1025, 3)), RNG.normal(size=1025)
    assert Formula(text, params={"X": rows, "t": t}).fun(x) == pytest.approx(twin(rows, t))


def test_a_sum_of_sparse_matrices_stays_sparse():
    ends = sparse.diags_array([np.ones(50_000), np.ones(49_999)], offsets=[0, 1])
    f = Formula("x^T (L + L^T + 2I) x / 2", params={"L": ends})
    assert abs(f.hess(1, sparse=True) - ends - ends.T - 2 * sparse.eye_array(50_000)).max() == 0


def test_a_sparse_matrix_stays_sparse():
    n = 200_000
    ends = sparse.diags_array([np.ones(n), -np.ones(n - 1)], offsets=[0, 1])
    f, at = Formula("||2Dx||^2/8 + x^T D^T D x/2", params={"D": ends}), RNG.normal(size=n)
    assert f.jac(at) == pytest.approx(2 * ends.T @ (ends @ at))
    assert abs(f.hess(at, sparse=True) - 2 * ends.T @ ends).max() < 1e-12


def test_the_hessian_of_a_long_chain_is_banded():
    f = Formula("sum(100*(x[i+1] - x[i]^2)^2 + (1 - x[i])^2, i, 0, 99998)")
    at, v = RNG.normal(size=(2, 100_000))
    hessian = f.hess(at, sparse=True)
    assert hessian.nnz == 3 * 100_000 - 2
    assert hessian @ v == pytest.approx(optimize.rosen_hess_prod(at, v))


def test_data_is_not_copied():
    rows = RNG.normal(size=(100_000, 40))
    Formula("||Xw||^2", params={"X": rows[:9]}).jac(1)
    tracemalloc.start()
    Formula("||Xw||^2", params={"X": rows}).jac(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4


@pytest.mark.skipif(not can_compile(), reason="there is no compiler")
@pytest.mark.parametrize("text", ["||Xw||^2 + lam*sum(cos(w))", "(u - lam)^4 + u*X[0, 0]"])
def test_a_new_value_is_neither_read_nor_compiled(text, monkeypatch, compile_cost):
    def run(lam):
        return minimize(
            text, 1, "gd", lr=1e-4, steps=9000, params={"X": RNG.normal(size=(70, 9)), "lam": lam}
        )

    compile_cost(-1)
    before = run(0.3)
    monkeypatch.setattr(problems, "read_formula", None)
    monkeypatch.setattr(Compiled, "__init__", None)
    assert run(0.7).fun != before.fun


@pytest.mark.parametrize(
    ("text", "n", "size"),
    [("logdet(x x^T + I)", 10**5, "80.0 GB"), ("sum(exp(x x^T))", 10**6, "8,000 GB")],
)
def test_what_cannot_fit_is_refused_with_its_size(text, n, size, monkeypatch):
    monkeypatch.setattr(plans, "memory", lambda: 16e9)
    with pytest.raises(ValueError, match=f"{n:,} by {n:,} .*{size}"):
        minimize(text, shapes={"x": n})


def test_threads_may_share_a_formula():
    f = Formula("sum(tanh(X@w)^2)", params={"X": (rows := RNG.normal(size=(900, 30)))})
    points = RNG.normal(size=(200, 30))
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(f.fun, points))
    assert values == pytest.approx((np.tanh(points @ rows.T) ** 2).sum(axis=1))
