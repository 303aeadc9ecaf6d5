import numpy as np
import pytest
from PIL import Image, ImageSequence

from symgd import animate, compare, minimize


def test_the_head_of_the_path_moves_from_frame_to_frame(tmp_path):
    animation = animate(minimize("x^2 + y^2", [8, 8], "gd", lr=0.25, steps=3))
    animation.save(tmp_path / "run.gif")
    heads = []
    with Image.open(tmp_path / "run.gif") as gif:
        for frame in ImageSequence.Iterator(gif):
            pixels = np.asarray(frame.convert("RGB"), int)[:430]  # above the legend
            heads.append(np.argwhere(np.abs(pixels - (213, 94, 0)).sum(axis=2) < 30)[:, 1].mean())
    assert animation.steps == (0, 1, 2, 3)
    moves = np.diff(heads)
    assert moves[0] < 0 and moves[1:] / moves[:-1] == pytest.approx([0.5, 0.5], abs=0.05)
    assert animation._repr_html_().startswith("<img")


def test_a_race_lasts_until_the_slowest_has_finished():
    race = compare("x^2", 1, ["gd", "newton"], lr=0.01)
    steps = animate(race, frames=5).steps
    assert (len(steps), steps[0], steps[-1]) == (5, 0, race["gd"].nit)


def test_an_animation_needs_a_run():
    with pytest.raises(ValueError, match="needs a run"):
        animate("x^2")
