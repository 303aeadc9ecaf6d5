import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_writes_the_pictures_it_names(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert capsys.readouterr().out
    for name in re.findall(r'"(\w+\.(?:png|gif))"', script.read_text(encoding="utf-8")):
        assert (tmp_path / name).stat().st_size > 5000


def test_the_tour_runs_and_shows_mathematics_and_pictures(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    pages = "".join(data.get("text/html", "") for data in shown)
    assert r"\(" in pages and "<table>" in pages and "data:image/gif" in pages
    assert sum("image/png" in data for data in shown) >= 3
    assert not any("Warning" in output.get("text", "") for output in outputs)
