"""Answers as forms and learning platforms export them."""

import re

import pytest
from click.testing import CliRunner

from symgd import grade
from symgd.cli import main

SHEET = 'q1 = {ask = "derivative", formula = "x^2"}\nq10 = {ask = "derivative", formula = "x^3"}'
STUDENTS = [("Ann", "Lee"), ("Bo", "Lee"), ("Zoë", "Ng")]


@pytest.fixture
def mark(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sheet.toml").write_text(SHEET)

    def marked(header, row, count=3, **options):
        rows = [row.format(k=k, a=a, b=b) for k, (a, b) in enumerate(STUDENTS[:count], 1)]
        (tmp_path / "class.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
        return grade("sheet.toml", "class.csv", **options)

    return marked


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("header", "row", "student"),
    [
        (
            "Timestamp,Email Address,Total score,Your name,q1: Slope?,q1: Slope? [Score]",
            "2026/10/01 9:0{k}:00 AM GMT+1,s{k}@example.org,0.00 / 1,{a} {b},2x,-- / 1",
            "Ann Lee",
        ),
        (
            "ID,Start time,Completion time,Email,Name,Total points,Q1. Slope?,Points - Q1. Slope?",
            "{k},10/1/26 9:00:0{k},10/1/26 9:05:0{k},anonymous,{a} {b},{k},2x,0",
            "Ann Lee",
        ),
        (
            "Nachname,Vorname,E-Mail,Status,Begonnen,Dauer,Bewertung/10,q1",
            '{b},{a},s{k}@example.org,Beendet,1. Mai 2026 09:0{k},{k} Minuten 3 Sek.,"7,50",2x',
            "Lee Ann",
        ),
        (
            "name,id,sis_id,section,submitted,attempt,4711: q1: Slope?,1.0,score",
            "{a} {b},1000{k},S{k},Calculus 1,2026-10-01 09:00:0{k} UTC,1,2x,1.0,1.0",
            "Ann Lee",
        ),
        ("时间戳记,邮箱,姓名,q1", "2026年10月{k}日,s{k}@example.org,李{a},2x", "李Ann"),
        ("Horodateur;q1 - pente;Élève", "01/10/2026 09:0{k};2x;{a}", "Ann"),
        ("Zeit,Nutzer,q1", "01.10.2026,s{k}@example.org,2x", "s1@example.org"),
        ("Timestamp,Class,Name,q1", "2026-10-0{k},Period A,{a},2x", "Ann"),
        ("Timestamp,Number,q1,Comments", "2026-10-0{k},2026000{k},2x,Too hard {k}", "20260001"),
        (",name,q1 (2 points)", "{k},{a},2x", "Ann"),
        ("id,name,q1", "1000{k},{a},2x", "10001"),
        ("id,q1,remark", "{k},2x,Well done {a}", "1"),
        ("id,q1", "#1{k},2x", "#11"),
        ("Zeit,Punkte,Nr,q1", "9:0{k},1.5,{k},2x", "1"),
        ("Section,Student,q1", "{b},{a},2x", "Ann"),
        ("Timestamp,TA name,Your name,q1", "9:0{k},Dr {b},{a} {b},2x", "Ann Lee"),
        ("ID,Start time,Email,Name,q1", "{k},9:0{k},anonymous,,2x", "1"),
        ("First name,Last name,q1", "{a},{b},2x", "Ann Lee"),
        ("q1,who", "2x,{a}", "Ann"),
    ],
)
def test_the_students_are_found_by_content(mark, header, row, student, count):
    rows = mark(header, row, count).rows
    assert (rows[0].student, len({row.student for row in rows})) == (student, count)
    assert {(row.question, row.verdict) for row in rows} == {("q1", "correct")}


def test_the_summary_says_which_column_it_took(mark):
    marks = mark("Zeit,Wer,q1,q10", "9:0{k},{a},2x,3x^2")
    assert marks.summary() == ["6 answers: 6 correct", "Students are named by: Wer"]
    assert marks.to_dict()["student_columns"] == ["Wer"]


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    ("rivals", "cells"),
    [
        ("Who are you?,Lab partner's name", "{a} {b},{b} {a}"),
        ("Who are you?,TA name", "{a},{b}"),
        ("Your email,Partner's email", "s{k}@example.org,p{k}@example.org"),
    ],
)
def test_a_word_in_a_header_breaks_no_tie(mark, rivals, cells, count):
    with pytest.raises(ValueError, match=re.escape(rivals.replace(",", " or "))):
        mark(f"Timestamp,{rivals},q1", "9:0{k}," + cells + ",2x", count)


def test_the_further_header_rows_of_a_survey_are_no_students(mark):
    described = ",".join(['"{""ImportId"":""QID1""}"'] * 3)
    header = f"StartDate,Name,Q1\nStart Date,Your name,Find the slope\n{described}"
    marks = mark(header, "2026-10-01 09:00:00,{a} {b},2x", count=1)
    assert [row.student for row in marks.rows] == ["Ann Lee"]
    assert "Rows that were skipped: 2 of the header" in marks.notes


def test_two_candidates_are_refused_until_one_is_named(mark):
    form = "Zeit,Lehrer,Kind,q1", "9:0{k},Dr {a},{a} {b},2x"
    with pytest.raises(ValueError, match=r"by Lehrer or Kind.*--student"):
        mark(*form)
    assert mark(*form, student="kind").rows[0].student == "Ann Lee"
    assert mark(*form, student=1).rows[0].student == "Dr Ann"
    ran = CliRunner().invoke(main, ["grade", "sheet.toml", "class.csv", "--student", "2"])
    assert "Students are named by: Kind" in ran.stdout


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("Time,q1,q10", {}, "no column seems to name the students"),
        ("Time,q1,q10", {"student": "q1"}, "holds answers"),
        ("Time,q1,q10", {"student": "Name"}, "no column Name"),
        ("Time,q1: first try,q1: second try", {}, "more than one column for 'q1'"),
        ("Time,q1.2,q100", {}, "no column is named for a question"),
    ],
)
def test_refusals(mark, header, options, message):
    with pytest.raises(ValueError, match=message):
        mark(header, "9:0{k},2x,2x", **options)


def test_a_commented_row_is_counted_and_a_numbered_student_is_marked(mark):
    marks = mark("name,q1,q10", "{a},2x,1\n# Bo,2x,1\n#12,2x,1", count=1)
    assert [row.student for row in marks.rows[::2]] == ["Ann", "#12"]
    assert marks.notes == ["Rows that were skipped: 1 commented"]


def test_students_whose_names_were_blanked_go_by_their_rows(mark):
    assert [row.student for row in mark("name,q1", ",2x").rows] == ["row 2", "row 3", "row 4"]
