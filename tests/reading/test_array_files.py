"""Vectors and matrices as people save them."""

import numpy as np
import pytest

from symgd.reading.array_files import read_array


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3,4\n4.5,6\n",
        "1.5,2,\n3,4,\n4.5,6,\n",
        "p,q,\n1.5,2,\n3,4,\n4.5,6,\n",
        "p,q\r\n1.5,2\r\n3,4\r\n4.5,6",
        ",p,q\n0,1.5,2\n1,3,4\n2,4.5,6\n",
        "a;1,5;2\nb;3;4\nc;4,5;6\n",
        "# a comment\n1.5e0  2\n3  4\n4.5  6\n",
    ],
)
def test_a_matrix(text, tmp_path):
    (path := tmp_path / "A.csv").write_text(text)
    assert read_array(path).tolist() == [[1.5, 2], [3, 4], [4.5, 6]]


@pytest.mark.parametrize("text", ["1\n2\n3\n", "b\n1\n2\n3\n", "1,2,3\n"])
def test_a_vector(text, tmp_path):
    (path := tmp_path / "b.txt").write_text(text)
    assert read_array(path).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,,6\n7,8,9\n", "row 2, column 2"),
        ("1,2,3\n4,5,6\n7,8\n", "row 3, column 3"),
        ("1,2,x\n4,5,6\n7,8,9\n", "A.csv"),
        ("n,p,q\nu,1,2\nv,3,4\nTotal,4,6\n", "row 4 sums up"),
    ],
)
def test_no_number_is_left_out(text, message, tmp_path):
    (path := tmp_path / "A.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_array(path)


def test_numpys_own_files_run_no_code(tmp_path):
    np.save(path := tmp_path / "A.npy", np.eye(2))
    assert read_array(path).tolist() == [[1, 0], [0, 1]]
    np.save(path, np.array([{}]))
    with pytest.raises(ValueError, match=r"A\.npy is not a whole array of numbers"):
        read_array(path)
