import io

import numpy as np
import pandas as pd
import pytest

from symgd.reading.tables import read_table

DATA = "name,x,y\nAnn,1.2,2.15\nBo,2.5,3.92\nCarla,3.1,6.27\nDev,5.8,9.71\n"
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
        DATA + "Total protein,4.4,7.5",
        DATA + "Dev,5.8,9.71",
        "name,x,y\nAnn,1,500\nBo,2,1000\nCarla,3,1500",
        "name,x,y\nS8,1,500\nS9,2,1000\nS10,3,1500\nS11,6,3000",
        "x,y\n1,500\n2,1000\n3,1500\n4,2000\n10,5000",
        "x,y\n-1,2.1\n1,6.2\n-1,1.9\n1,5.8\n0,4.0",
        "grade,x,y\ngood,1,5\naverage,2,3\npoor,3,1\naverage,2,3",
    ],
)
def test_data_that_resemble_a_summary_stay(used, content):
    assert used(content) == [float(row.split(",")[-1]) for row in content.splitlines()[1:]]
