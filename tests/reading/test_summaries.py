import io

import numpy as np
import pandas as pd
import pytest

from symgd.reading.tables import read_table

DATA = "name,x,y\nAnn,1.2,2.15\nBo,2.5,3.92\nCarla,3.1,6.27\nDev,5.8,9.71\n"
BLANKED = "name,x,y\nBlank,0,0.002\nS1,10,0.101\nS2,20,0.198\nS3,30,0.305\n"
SERIES = "name,x,y\nS1,1,2.1\nS2,2,3.9\nS3,3,6.2\nS4,4,7.8\n"
PLAIN = "x,y\n1,12.1\n2,13.9\n3,16.2\n4,17.8\n5,20.1\n6,22.3\n"
Y = [2.15, 3.92, 6.27, 9.71]


@pytest.fixture
def used(tmp_path):
    def read(content):
        (tmp_path / "run.csv").write_text(content, encoding="utf-8")
        values = read_table(tmp_path / "run.csv").numbers("y")
        return values[~np.isnan(values)].tolist()

    return read


@pytest.mark.parametrize(
    "rows",
    [
        "Mean,3.15,5.5125\nSD,1.936,3.268",
        "All,3.15,5.5125",
        "Std. Dev.:,1.9,3.3",
        "Total,4,22.05\nsource: lab,,",
        "Min,1.2,2.15\nMax,5.8,9.71\nn,4,4",
        "Total of all runs,12.6,22.05",
        "Keskiarvo,3.15,5.51\nKeskihajonta,1.94,3.27",
        "合計,12.6,22.05\n平均,3.15,5.5125",
        "Дисперсия,3.75,10.678425",
        "\n,12.6,22.05\n,3.15,5.5125",
    ],
)
def test_closing_summaries_are_left_out(used, rows):
    assert used(DATA + rows) == Y


def test_what_pandas_appends(used):
    frame = pd.read_csv(io.StringIO(DATA))
    assert used(pd.concat([frame.set_index("name"), frame.describe()]).to_csv()) == Y
    frame.loc[4] = ["Total", 12.6, 22.05]
    assert used(frame.to_csv()) == Y
    assert read_table(frame).summaries == [4]


def test_the_remedies_work(used):
    assert used(DATA + "# Geometric mean,2.71,4.76") == Y
    assert used(DATA.replace("Ann", "Total protein,4.4,7.5\nAnn")) == [7.5, *Y]
    with pytest.raises(ValueError, match="remove the blank row"):
        used(PLAIN + "\n6.5,23.2")
    assert len(used(PLAIN + "6.5,23.2")) == 7


def test_a_total_may_come_first(used):
    assert used(DATA.replace("Ann", "Total,12.6,22.05\nAnn")) == Y


@pytest.mark.parametrize("labels", [("Subtotal", "Subtotal"), ("A Total", "B Total")])
def test_subtotals(used, labels):
    grouped = DATA.replace("Carla", f"{labels[0]},3.7,6.07\nCarla") + f"{labels[1]},8.9,15.98\n"
    assert used(grouped + "Grand Total,12.6,22.05\n") == Y


def test_each_group_may_have_its_own_summaries(used):
    group = "".join(f"S{k},{k},{k * k}\n" for k in range(1, 21))
    summaries = "Mean,10.5,143.5\nMin,1,1\nMax,20,400\n"
    assert used("id,x,y\n" + 2 * (group + summaries)) == 2 * [k * k for k in range(1, 21)]


@pytest.mark.parametrize(
    ("content", "row"),
    [
        (DATA + "Mean,3.15,7.5", 6),
        (DATA + "Mean,12.6,22.05", 6),
        (DATA + "Geometric mean,2.71,4.76", 6),
        (DATA + "Total protein,4.4,7.5", 6),
        (DATA + "\nSlope,2.1,0.3\nIntercept,0.2,0.1\nR2,0.9,0.9", 8),
        (SERIES + "Geometric mean,2.21,4.46\nGSD,1.82,1.79", 6),
        (SERIES + "\nSteigung,2,0.3", 7),
        (PLAIN + "\n3.5,17.07\n1.87,3.81", 9),
        ("g,x,y\na,1.5,3.0\nb,4.0,8.0333\nc,6.0,12.3\nAll,3.5,7.0667", 5),
        (DATA + "Yhteensä,12.6,22.05", 6),
        ("id,x,y\nS1,1,4\nS2,2,9\nS3,3,8\nS4,4,15\nMediana,2.5,8.5", 6),
        ("id,x,y\na,1,4.2\nb,2,9.1\nc,3,8.3\nd,4,15.5\nΣ,10,37.1", 6),
        (DATA + "Total,50,70\nEve,6.1,11.5", 6),
        (DATA + "Mean,3.15,5.5125\nSkewness,1.03,0.61", 7),
        (DATA.replace("Carla", "Sum,3.7,6.07\nCarla") + "Sum,8.9,20", 7),
        ("x,y\n1,12.15\n2,13.92\n3,16.27\n4,17.71\n10,60.05", 6),
    ],
)
def test_a_row_with_two_readings_is_refused(used, content, row):
    with pytest.raises(ValueError, match=f"row {row} may sum up other rows, or be data"):
        used(content)


@pytest.mark.parametrize(
    "content",
    [
        DATA + "Max,4.4,7.5",
        DATA.replace("Bo", "Total protein"),
        "dose,x,y\nctrl,0,0\nlow,10,1.1\nmid,20,2.1\nhigh,30,3.2",
        "grade,x,y\nPoor,1,5\nFair,2,5.7\nAverage,3,6.3\n\nGood,4,6.2\nGreat,5,6.1",
        BLANKED + "Std,4,0.041",
        BLANKED + "Std,60,0.599",
        "grade,x,y\nPoor,1,10.2\nFair,2,14.1\nAverage,3,99\nGood,4,25.3\nExcellent,5,31",
        "name,x,y\nStd 1,0,0\nStd 2,1,0.1\nStd 3,2,0.2\nStd 4,3,0.3\nStd 5,6,0.6",
        "name,x,y\nTotal N,1,2.1\nTotal P,2,3.9\nTotal carbon,3,6.2",
        PLAIN + "\n1,12.1\n2,14.2\n3,16.0",
        SERIES + "\nS5,5,10.1\nS6,6.5,12.9",
        SERIES + "\nControl 1,5,10.1\nControl 2,6,12.9",
        DATA + "Dev,5.8,9.71",
        "name,x,y\nAnn,1,500\nBo,2,1000\nCarla,3,1500",
        "name,x,y\nS8,1,500\nS9,2,1000\nS10,3,1500\nS11,6,3000",
        "x,y\n1,500\n2,1000\n3,1500\n4,2000\n10,5000",
        "x,y\n-1,2.1\n1,6.2\n-1,1.9\n1,5.8\n0,4.0",
        "grade,x,y\ngood,1,5\naverage,2,3\npoor,3,1\naverage,2,3",
    ],
)
def test_data_that_resemble_a_summary_stay(used, content):
    assert used(content) == [float(row.split(",")[-1]) for row in content.splitlines()[1:] if row]
