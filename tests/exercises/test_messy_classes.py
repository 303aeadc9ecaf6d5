"""Class files and answers as students really hand them in."""

import pytest

from symgd import check_minimum, check_steps, grade, minimize

SHEET = """
q1 = {ask = "derivative", formula = "sin(2x)"}
q2 = {ask = "steps", formula = "(x-2)^2", x0 = 0, lr = 0.1, steps = 2}
q3 = {ask = "minimum", formula = "(x-1)^2 + (y+2)^2"}
"""
RIGHT = '2cos(2x),"0.4, 0.72","(1, -2)"'


@pytest.fixture
def mark(tmp_path):
    def marked(*rows, header="name,q1,q2,q3"):
        (tmp_path / "sheet.toml").write_text(SHEET)
        (tmp_path / "class.csv").write_text("\n".join([header, *rows]))
        return grade(tmp_path / "sheet.toml", tmp_path / "class.csv")

    return marked


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize(
    "bad",
    [
        'B,2cos(2x),0.4, 0.72,"(1, -2)"',
        "B,2cos(2x),0.4, 0.72,",
        "B,2cos(2x),0.4, 0.72,(1, -2)",
        'B,"2cos(2x),0.4,1',
        'B,"2"cos(2x),0.4,1',
    ],
)
def test_a_broken_row_spoils_only_itself(mark, bad, place):
    rows = [f"A,{RIGHT}", f"C,{RIGHT}"]
    marks = mark(*rows[:place], bad, *rows[place:])
    verdicts = {(row.student, row.verdict) for row in marks.rows}
    assert verdicts == {("A", "correct"), ("B", "unreadable"), ("C", "correct")}
    assert bad in marks.rows[3 * place].feedback
    assert marks.notes == [f"Rows to mend and mark again: {place + 2}"]


def test_rows_may_all_end_with_a_separator(mark):
    assert {row.verdict for row in mark(f"A,{RIGHT},", f"B,{RIGHT},").rows} == {"correct"}


def test_headers_may_give_the_points(mark):
    marks = mark(f"A,{RIGHT}", header="name,Q1 (2 points),Q2 [3 points],Q3 (1)")
    assert [row.verdict for row in marks.rows] == ["correct"] * 3
    assert not marks.notes


def test_repeated_and_missing_names_are_pointed_out(mark):
    marks = mark(f"A,{RIGHT}", f"A,{RIGHT}", f",{RIGHT}")
    assert marks.rows[-1].student == "row 4"
    assert marks.notes == ["Students with several rows: A"]


def test_everyday_ways_to_write_an_answer(mark):
    marks = mark('A,2cos(2x).,"0, 0.4, 0.72",x=1 y=-2', "B,2cos 2x,.4 .72,y = -2 and x = 1")
    assert [row.verdict for row in marks.rows] == ["correct"] * 6


def test_listing_the_start_excuses_no_wrong_step(mark):
    assert mark('A,,"0, 0.4, 0.82",').rows[1].feedback.startswith("step 2 is x = 0.72")


def test_a_half_named_point_is_refused_plainly():
    with pytest.raises(ValueError, match="give only x, y"):
        check_minimum("x^2 + y^2", "0, y = 0")


def test_a_long_run_is_marked_in_a_short_report():
    path = minimize("(x-3)^4", 5, "gd", lr=0.01, steps=600).history.x[1:, 0]
    answers = [f"{x:.6f}" for x in path]
    answers[499] = "3.9"
    verdict = check_steps("(x-3)^4", answers, 5, lr=0.01)
    assert verdict.message.startswith("step 500 is")
    assert "569 more steps are not shown" in repr(verdict)


def test_a_long_row_is_noticed_among_short_ones(mark):
    assert mark("A,2cos(2x),0.4, 0.72,", "B,1,2").notes == ["Rows to mend and mark again: 2"]


def test_a_timestamp_does_not_name_the_student(mark):
    marks = mark(f"2026/01/05 10:00,A,{RIGHT}", header="Timestamp,Name,q1,q2,q3")
    assert {row.student for row in marks.rows} == {"A"}
    assert not marks.notes


@pytest.mark.parametrize("bad", ["B,2cos(2x),(0.4, 0.72)", "B,[0.4, 0.72, 0.98]"])
def test_a_bracket_cut_by_a_comma_is_noticed_in_a_row_that_stops_short(mark, bad):
    marks = mark(f"A,{RIGHT}", bad)
    assert [row.verdict for row in marks.rows] == ["correct"] * 3 + ["unreadable"] * 3
    assert "split over several cells" in marks.rows[3].feedback
    assert marks.notes == ["Rows to mend and mark again: 3"]


def test_a_forgotten_bracket_spoils_only_its_answer(mark):
    marks = mark('A,2cos(2x,"0.4, 0.72","(1, -2)"')
    assert [row.verdict for row in marks.rows] == ["unreadable", "correct", "correct"]


def test_steps_may_come_from_a_generator():
    assert check_steps("x^2", (text for text in ["0.8", "0.64"]), 1, lr=0.1).correct
