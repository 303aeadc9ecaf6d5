import csv
import json
import os
import random
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from symgd import grade
from symgd.cli import main
from symgd.exercises.sheets import parse_sheet, read_sheet

EXAMPLES = Path(__file__).parents[2] / "examples"
SHEET = """
[q1]
ask = "derivative"
formula = "cos(3x)"
wrt = "x"
[q2]
ask = "steps"
formula = "a*x^2 + y^2"
params = {a = 2}
x0 = [1, "1/2"]
method = "momentum"
lr = 0.1
steps = 1
[q3]
ask = "minimum"
formula = "(x-3)^2"
bounds = {x = [0, inf]}
"""
ROUNDS = int(os.environ.get("SYMGD_FUZZ_ROUNDS", "300"))


@pytest.fixture
def sheet(tmp_path):
    (tmp_path / "sheet.toml").write_text(SHEET)
    return tmp_path / "sheet.toml"


def test_the_example():
    marks = grade(EXAMPLES / "exercises.toml", EXAMPLES / "answers.csv").rows
    assert {mark.verdict for mark in marks if mark.student == "Student 1"} == {"correct"}
    second = {m.question: m.mistakes.split()[0] for m in marks[18:36] if m.verdict != "correct"}
    assert second == {
        "slope1": "power_rule",
        "minimum1": "not_stationary",
        "slope2": "chain_rule",
        "steps2": "truncated",
        "steps3": "climbed",
        "steps4": "dropped_rate",
        "slope5": "chain_rule",
    }


def test_the_key_marks_itself_right(sheet):
    for path in (sheet, EXAMPLES / "exercises.toml"):
        key = {"name": ["key"]} | {row.question: [row.answer] for row in grade(path).rows}
        assert {mark.verdict for mark in grade(path, key).rows} == {"correct"}


def test_no_answer_stops_the_rest_and_cells_stay_text(sheet, tmp_path):
    answers = ["", "sin(", "x+" * 10**5, "9^9^9^9", "=1+1", "@x", "\x1b[2J", "-3sin(3x)"]
    names = ["=cmd()", "+a", "-b", "@c", "d", "e", "f", "g"]
    with (tmp_path / "class.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [("name", "Q1", "note"), *zip(names, answers, names, strict=True)]
        )
    marks = grade(sheet, tmp_path / "class.csv", out=tmp_path / "marks.csv")
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    verdicts = "blank unreadable too_long unreadable wrong unreadable unreadable correct"
    assert [row[3] for row in rows[1:]] == verdicts.split()
    assert not any(cell.startswith(tuple("=+-@")) or "\x1b" in cell for row in rows for cell in row)
    assert marks.notes == [
        "Questions with no column: q2, q3",
        "Columns that are not questions: note",
    ]


def test_the_output_is_never_an_input_and_never_half_written(sheet, tmp_path, monkeypatch):
    answers, out = tmp_path / "class.csv", tmp_path / "marks.csv"
    answers.write_text("name,q1\na,x\n")
    os.link(answers, tmp_path / "link.csv")
    for target in (sheet, answers, tmp_path / "link.csv"):
        with pytest.raises(ValueError, match="is an input"):
            grade(sheet, answers, out=target)
    out.write_text("old")
    before = set(tmp_path.iterdir())

    def full(path, *_, **__):
        path.write_text("half")
        raise OSError("no space")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="no space"):
        grade(sheet, answers, out=out)
    assert out.read_text() == "old"
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"derivative"', '"derivitive"', "q1: .*did you mean derivative"),
        ("wrt", "wtr", "q1: .*no key 'wtr'"),
        ('"cos(3x)"', "3", "q1: formula must be text"),
        ("lr = 0.1", "lrate = 0.1", "q2: .*did you mean lr"),
        ('x0 = [1, "1/2"]', "", "q2: give the start"),
        ("lr = 0.1", "lr = 2020-01-01", "a date"),
        ("lr = 0.1", "lr = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("[q3]", "[Q1]", "differ only in case"),
        ("[q3]", "#" * 10**6, "bytes at most"),
    ],
    ids=range(9),
)
def test_a_bad_sheet_names_its_fault(sheet, old, new, cause):
    sheet.write_text(SHEET.replace(old, new))
    with pytest.raises(ValueError, match=cause):
        read_sheet(sheet)


VALUES = [
    "0",
    "-1",
    "2.5",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "-inf",
    "true",
    "99999999999999999999",
    "1979-05-27",
    "07:32:00",
    "[]",
    "{}",
    "[[]]",
    "[1,2]",
    "[[0,1],[2,3]]",
    '["x","y"]',
    '[1,"a"]',
    "[{}]",
    "{x=1}",
    "{x={y=1}}",
    "{x=[1,2]}",
    "{a=[1,2]}",
    '{a="pi"}',
    '""',
    '"x"',
    '"y"',
    '"t"',
    '"1/0"',
    '"1/t"',
    '"9^9^9^9"',
    '"ln(x)"',
    '"x*y"',
    '"-x^2"',
    '"7"',
    '"|x|"',
    '"x[0]^2"',
    '"steps"',
    '"minimum"',
    '"adam"',
    '"derivative"',
    '"newton"',
    '"cg"',
    '"steepest"',
    '"inside"',
    '"\\u0000"',
    '"sqrt(-1-x^2)"',
    '"gamma(x)"',
    '"floor(x)"',
]
KEYS = [
    "ask",
    "formula",
    "wrt",
    "x0",
    "method",
    "lr",
    "steps",
    "bounds",
    "params",
    "eps",
    "momentum",
    "text",
    "self",
    "amsgrad",
    "x0.x",
]


def mutated_sheet(rng):
    lines = ("[" + rng.choice(SHEET.split("\n[")[1:])).splitlines()
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        k, roll = rng.randrange(len(lines)), rng.random()
        if roll < 0.6 and k:
            lines[k] = f"{lines[k].partition(' =')[0]} = {rng.choice(VALUES)}"
        elif roll < 0.85:
            lines.append(f"{rng.choice(KEYS)} = {rng.choice(VALUES)}")
        else:
            cut = rng.randint(0, len(lines[k]))
            lines[k] = lines[k][:cut] + rng.choice("[]{}\"'=.,#\n\\é1x ") + lines[k][cut + 1 :]
    return "\n".join(lines)


def test_any_sheet_gives_questions_or_a_value_error():
    outcomes = Counter()
    for seed in range(ROUNDS):
        try:
            outcomes[bool(parse_sheet(mutated_sheet(random.Random(seed)))[0].key)] += 1
        except ValueError:
            outcomes["refused"] += 1
    assert outcomes.keys() == {True, "refused"}


PIECES = """x x y C 0 1 2 3 0.5 -0.25 1e400 1e-400 1e9999 1/3 + - * / ^ ^ ( ) ( ) , , ; = : | < >
sin exp ln sqrt gamma floor tan max( pi e ' $ 10: ² − 99999 x= dy/dx="""


def random_answer(rng):
    return rng.choice(["", " "]).join(rng.choices(PIECES.split(), k=rng.randint(1, 6)))


def test_any_answer_gives_a_verdict_or_a_value_error():
    questions, outcomes = parse_sheet(SHEET), Counter()
    for seed in range(ROUNDS):
        for question in questions:
            try:
                outcomes[question.marker.check(random_answer(random.Random(seed))).correct] += 1
            except ValueError:
                outcomes["refused"] += 1
    assert {False, "refused"} <= outcomes.keys()


@pytest.mark.parametrize(
    ("words", "code", "shown"),
    [
        (["derive", "-x^2", "--steps"], 0, "power rule"),
        (["explain", "(x-3)^4", "--x0", "5", "--lr", "0.05"], 0, "2117/625"),
        (["analyze", "(9x+2)^2", "--x0", "1"], 0, "1/162 arrives in one step"),
        (["check", "cos(x)", "-sin(x)"], 0, "proved"),
        (["check", "a*x^2", "--derivative", "3x", "--params", "a=3"], 1, "the derivative is 6"),
        (["check", "x^2", "--steps", "0.8, 0.64", "--x0", "1", "--lr", "0.1"], 0, "are right"),
        (["check", "(9x+2)^2", "--minimum", "-2/9"], 0, "global minimum"),
        (["check", "x^2 y", "--gradient", "2x y, -x^2"], 1, "component for y"),
        (["check", "x^2 y"], 0, "correct"),
        (["grade", str(EXAMPLES / "exercises.toml")], 0, "-1633/625"),
    ],
)
def test_commands(words, code, shown):
    result = CliRunner().invoke(main, words)
    assert (result.exit_code, shown in result.output) == (code, True), result.output
    assert isinstance(json.loads(CliRunner().invoke(main, [*words, "--json"]).output), dict)


@pytest.mark.parametrize("words", [["2x", "--lr", "1"], ["2x", "--minimum", "0"], ["--steps", "1"]])
def test_check_refuses_what_does_not_go_together(words):
    assert CliRunner().invoke(main, ["check", "x^2", *words]).exit_code == 2
