"""Labels, `wrt`, and answers that give more than was asked."""

import random

import pytest
import sympy

from symgd import check_derivative, check_minimum, check_steps, derive, grade


@pytest.mark.parametrize(
    ("formula", "answer", "question", "correct"),
    [
        ("x^3", "f''(x) = 3x^2", {}, False),
        ("x^3", "f''(x) = 6x", {}, True),
        ("x^3", "f″(x) = 6x", {"wrt": "x"}, True),
        ("x^3", "f''(x) = 6x", {"order": 1}, False),
        ("x^3", r"\frac{d^2y}{dx^2} = 6x", {}, True),
        ("x^3", "f^{(3)}(x) = 6", {}, True),
        ("x^3", "6x", {"order": 2}, True),
        ("x^3", "f'(x) = 3x^2, f''(x) = 5x", {}, False),
        ("x^3", "y' = f'(x) = dy/dx = 3x^2.", {}, True),
        ("x^3", "dy/dt = 3x^2", {}, False),
        ("3x", "f'(2) = 3", {}, False),
        ("x^3", "d/dx (x^3)", {}, False),
        ("x^3 + x", "y' = d/dx (x^3) + d/dx (x) = 3x^2 + 1", {}, True),
        ("x^2 y", "f_y = 2xy", {"wrt": "x"}, False),
        ("x^2 y", "f_y = x^2", {}, True),
        ("x^2 y", "f_z = 0", {}, False),
        ("x^2 y", "fy = x^2 and fx = 2xy", {}, True),
        ("x^2 y", ["∂f/∂y = x^2", "∂f/∂x = 2xy"], {}, True),
        ("x^2 y", ["∂f/∂y = 2xy", "∂f/∂x = x^2"], {}, False),
        ("x^2 y", {"x": "f_y = x^2", "y": "x^2"}, {}, False),
        ("x^2 y", r"$\nabla f = \left\langle 2xy, x^2\right\rangle$.", {}, True),
        ("x^2 y", "grad f = <2xy, x^2>", {}, True),
        ("x^2 y", "f_{yx} = 2x", {"wrt": "xy"}, True),
        ("x^2 y", "f_x = 2xy", {"wrt": "xy"}, False),
        ("xy^2", "2y", {"wrt": "xy"}, True),
        ("(y - w x)^2", r"\nabla_w L = -2x(y - wx)", {}, True),
        ("f(x) = e^{a+x}", "e^{a+x}", {}, True),
        ("ax^2", "2a x", {"wrt": "x"}, True),
        ("lr x + r", "x", {"wrt": "lr"}, True),
        ("5", "0", {"wrt": "t"}, True),
        ("w^2 b", "(∂L/∂w, ∂L/∂b) = (2w b, w^2)", {}, True),
        ("w^2 b", "∇L(w, b) = (2w b, w^2)", {}, True),
        ("w^2 b", "∇L(w, b) = (w^2, 2w b)", {}, False),
        ("w^2 b", "∇L = <L_w, L_b> = <2w b, w^2>", {}, True),
        ("w^2 b", "∇f = (f_w = 2w b, f_b = w^2)", {}, True),
        ("x^2", "d/dx (x^3) = 2x", {}, False),
        ("x^2", "(x^3)' = 2x", {}, False),
        ("x^2", "d/dx (y) = (x^2)' = 2x", {}, True),
        ("x^3", "d/dx (3x^2) = 6x", {"order": 2}, True),
        ("x^2 + y^2 - 25", "dy/dx = 2x", {}, False),
        ("y = x^x", "y' = y(1 + ln x)", {}, True),
        ("sin(x^2)", "dy/dx = dy/du * du/dx = 2x cos(x^2)", {}, True),
        ("w1^2 + 3 w1 w2", "∂L/∂w_1 = 2w_1 + 3w_2", {}, True),
        ("x^(a-b)", "(a-b) x^(a-1)/x^b", {"wrt": "x"}, True),
        ("x^(2a-b)", "(2a-b) x^(2a)/x^(b+1)", {"wrt": "x"}, True),
    ],
)
def test_a_label_says_which_derivative_follows(formula, answer, question, correct):
    verdict = check_derivative(formula, answer, **question)
    assert verdict.correct is correct, verdict.message


def test_higher_and_mixed_derivatives_agree_with_sympy():
    rng, (x, y) = random.Random(0), sympy.symbols("x y")
    parts = [x * y, x**2 + y, sympy.sin(x * y), sympy.exp(x - y), sympy.log(1 + x**2), x / y]
    for _ in range(20):
        expr = rng.choice(parts) * rng.choice(parts) + x * y
        by = rng.choices([x, y], k=rng.choice([2, 3]))
        label, true = f"f_{{{''.join(map(str, by))}}}", expr.diff(*by)
        assert check_derivative(expr, f"{label} = {true}").correct is True
        assert check_derivative(expr, f"{label} = {true} + x").correct is False
        (ours,) = derive(expr, "".join(map(str, by))).to_dict()["gradient"].values()
        gap = sympy.sympify(ours) - true
        assert abs(gap.subs({x: 0.3, y: 0.8})) < 1e-10


def test_feedback_shows_how_the_answer_was_read():
    assert "read as cos(x^2)*(3*x)" in check_derivative("sin(x^2)", "cos x^2 (3x)").message


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"wrt": "z"}, "variables are x, y"),
        ({"wrt": "x", "params": {"x": 2}}, "params fixes"),
        ({"order": 2}, "needs wrt"),
        ({"wrt": "xy", "order": 3}, "another order"),
        ({"wrt": "x", "order": 99}, "8 at most"),
    ],
)
def test_a_question_that_cannot_be_meant_is_refused(question, cause):
    with pytest.raises(ValueError, match=cause):
        derive("x^3 y^2", **question)


def marked(tmp_path, question, *answers):
    (sheet := tmp_path / "sheet.toml").write_text(f"[q]\n{question}", "utf-8")
    return grade(sheet, {"name": [f"S{k}" for k in range(len(answers))], "q": answers})


def test_a_sheet_leaves_nothing_to_a_label(tmp_path):
    marks = marked(tmp_path, 'ask = "derivative"\nformula = "x^3"', "f'(x) = 3x^2", "f''(x) = 6x")
    assert [row.verdict for row in marks.rows] == ["correct", "wrong"]
    question = 'ask = "derivative"\nformula = "|x|^3"\norder = 2\nassume = {x = "positive"}'
    assert marked(tmp_path, question, "6x").rows[0].verdict == "correct"


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ('ask = "derivative"\nformula = "sin 2(x+1)"', "2cos(2x+2)"),
        ('ask = "derivative"\nformula = "x^2"\nwrt = "y"', "0"),
        ('ask = "derivative"\nformula = "a*x^2"\nwrt = "a"\nparams = {a = 2}', "0"),
        ('ask = "derivative"\nformula = "t √x_1y"\nwrt = "t"', "√x_1y"),
        ('ask = "derivative"\nformula = "t cosecx"\nwrt = "t"', "cosecx"),
        ("ask = 'derivative'\nformula = '2^kr t \\pi'\nwrt = 't'", "2^kr pi"),
        ('ask = "minimum"\nformula = "(x - xc)^2 + (xc - 1)^2"', "(1, 1)"),
        ('ask = "steps"\nformula = "+-2x + x^2"\nx0 = 0\nlr = 0.25', "0.5"),
    ],
)
def test_a_sheet_of_the_first_format_opens_with_its_doubts_noted(tmp_path, question, answer):
    marks = marked(tmp_path, question, answer)
    assert marks.rows[0].verdict == "correct"
    assert marks.notes[0].startswith("Check q, taken as")


@pytest.mark.parametrize(
    ("answer", "correct"),
    [
        ("f(2) = 3", True),
        ("f(2) = 4", False),
        ("f(3) = 2", False),
        ("x = 2, y = 3", True),
        ("x = 2, f(x) = 2", False),
        ("a minimum of 3 at x = 2.", True),
        ("min at x = 2", True),
    ],
)
def test_a_minimum_with_its_value(answer, correct):
    assert check_minimum("x^2 - 4x + 7", answer).correct is correct


def test_a_value_alone_is_not_taken_for_the_point():
    with pytest.raises(ValueError, match="is a value"):
        check_minimum("x^2 - 4x + 7", "f = 2")


@pytest.mark.parametrize(
    ("answer", "x0", "method", "settings", "correct"),
    [
        ("(1, 0)", [2, 0], "adam", {}, True),
        ("(1, 2)", [2, 3], "adagrad", {}, True),
        ("(-8, -7)", [2, 3], "rmsprop", {}, True),
        ("(1, 2)", [2, 3], "adam", {"eps": 0.1}, False),
        ("(2, 3)", [2, 3], "adadelta", {}, False),
    ],
)
def test_steps_by_hand_may_drop_an_eps_that_only_guards(answer, x0, method, settings, correct):
    assert check_steps("x^2 + y^2", answer, x0, method, lr=1, **settings).correct is correct


def test_a_complaint_tells_the_two_numbers_apart():
    assert (
        check_steps("x^2", "1", 2, lr=0.25 + 1e-10).message == "step 1 is x = 0.9999999996, not 1"
    )


@pytest.mark.parametrize("label", ["(w, b)", "(w*, b*)", "(w_min, b_min)"])
def test_a_label_gives_the_order_of_a_point(label):
    assert check_minimum("(w-1)^2 + (b-2)^2", f"{label} = (1, 2)").correct
    assert check_minimum("(w-1)^2 + (b-2)^2", f"{label} = (2, 1)").correct is False


@pytest.mark.parametrize("answer", ["x = 7 or x = 2", "2x = 2", "x² = 2", "x != 2", "min f = 2"])
def test_what_does_not_give_the_point_is_refused(answer):
    with pytest.raises(ValueError, match=r"no variable|a value|one entry"):
        check_minimum("(x-2)^2 + 5", answer)


@pytest.mark.parametrize(
    ("answer", "start", "correct"),
    [
        ("x₀ = 1, x₁ = 0.8, x₂ = 0.64", [1], True),
        ("x^{(0)} = 1, 0.8", [1], True),
        ("x₂ = 0.8", [1], False),
        ("after 2 steps x = 0.8", [1], False),
        ("2nd step: x = 0.64", [1], True),
        ("x0 = (1, 2), x1 = (0.8, 1.6)", [1, 2], True),
        ("(y_2, x_2) = (1.28, 0.64)", [1, 2], True),
        ("y1 = 1.6, x1 = 0.8", [1, 2], True),
    ],
)
def test_the_index_of_a_label_is_its_step(answer, start, correct):
    formula = "x^2 + y^2" if len(start) > 1 else "x^2"
    assert check_steps(formula, answer, start, lr=0.1).correct is correct


def test_another_quantity_is_not_marked_as_the_one_asked_for():
    with pytest.raises(ValueError, match="is no step"):
        check_steps("x^2", "x1 = 2.4, f(x1) = 1.92", 3, lr=0.1)
    with pytest.raises(ValueError, match="is a part"):
        check_minimum("y = 10 - x; x^2 + y^2", "x = 5, y = 50")
    with pytest.raises(ValueError, match="is a part"):
        check_derivative("u = 3x + 1; y = u^5", "du/dx = 15u^4")
    assert check_minimum("(x - 4)^2", "x = 4, h = 2").correct is None


def test_a_vertex_gives_the_point_and_the_value():
    assert [check_minimum("x^2 - 4x + 7", f"(2, {y})").correct for y in (3, 4)] == [True, False]
