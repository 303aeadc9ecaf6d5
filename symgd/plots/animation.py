"""`animate`: runs that unfold, as a GIF."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from symgd.methods.method import whole_number
from symgd.output import write_whole
from symgd.plots import style
from symgd.plots.kinds import check_request, choose_picture
from symgd.plots.trails import Trail
from symgd.progress import Progress
from symgd.variables import Bounds

MOST_FRAMES = 1000


@dataclass(frozen=True, repr=False)
class Animation:
    """A GIF, which shows itself in a notebook. `steps` has the step that each frame shows.

    >>> from symgd import minimize
    >>> animate(minimize("x^2", 8, "gd", lr=0.25, steps=2)).gif[:6]
    b'GIF89a'
    """

    gif: bytes
    steps: tuple[int, ...]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the GIF to a file.

        >>> from tempfile import TemporaryDirectory
        >>> from symgd import minimize
        >>> with TemporaryDirectory() as folder:
        ...     animate(minimize("x^2", 8, "gd", lr=0.25, steps=1)).save(f"{folder}/run.gif")
        """
        check_request(None, animation=path)
        write_whole(path, self.gif)

    def __repr__(self) -> str:
        return f"<Animation of {len(self.steps)} frames>"

    def _repr_html_(self) -> str:
        data = base64.b64encode(self.gif).decode()
        return f'<img alt="An animation of the steps" src="data:image/gif;base64,{data}">'


def animate(
    *things: Any, kind: str | None = None, bounds: Bounds | None = None, frames: int = 60
) -> Animation:
    """What `plot` draws of one or several runs, step by step, in at most `frames` frames.

    >>> from symgd import minimize
    >>> animate(minimize("x^2", 8, "gd", lr=0.25, steps=3)).steps
    (0, 1, 2, 3)
    """
    if (frames := whole_number("frames", frames, 2)) > MOST_FRAMES:
        raise ValueError(f"an animation has at most {MOST_FRAMES:,} frames")
    picture = choose_picture(things, kind, bounds, moving=True)
    figure = Figure(**style.FIGURE, dpi=90)
    trails = picture.draw(picture.axes_in(figure))
    known = np.unique(np.concatenate([trail.step for trail in trails]))
    # Frames are closest at the start, where most happens.
    wanted = np.linspace(0, 1, frames) ** max(np.log(len(known)) / np.log(frames), 1)
    steps = known[np.unique((wanted * (len(known) - 1)).round().astype(int))].tolist()

    images = _images(figure, trails, steps[::-1])
    # One palette, from the fullest frame, keeps colours from flickering.
    last = next(images)
    palette = _palette(last)
    backwards = [
        i.quantize(palette=palette, dither=Image.Dither.NONE) for i in chain([last], images)
    ]
    first, *later = reversed(backwards)
    pause = min(max(4000 // len(steps), 70), 500)  # milliseconds
    gif, durations = io.BytesIO(), [pause] * len(later) + [1500]
    first.save(gif, "GIF", save_all=True, append_images=later, duration=durations, loop=0)
    return Animation(gif.getvalue(), tuple(steps))


def _palette(image: Image.Image) -> Image.Image:
    """The colours of the large flat areas exactly, and a spread of others for the edges."""
    counted: Any = image.getcolors(image.width * image.height)
    flat = [channel for _, colour in sorted(counted, reverse=True)[:96] for channel in colour]
    palette = image.quantize(160, Image.Quantize.FASTOCTREE)
    palette.putpalette(flat + (palette.getpalette() or [])[: 3 * 160])
    return palette


def _images(figure: Figure, trails: list[Trail], steps: list[int]) -> Iterator[Image.Image]:
    """The background is drawn once, and each frame adds only what moves."""
    canvas: Any = FigureCanvasAgg(figure)
    counter = figure.axes[0].annotate(
        "", (0.98, 0.98), xycoords="axes fraction", va="top", ha="right"
    )
    counter.set(fontsize=11, bbox={"color": "white", "alpha": 0.8})
    moving = [counter, *(t.line for t in trails[::-1]), *(t.head for t in trails if t.head)]
    for artist in moving:
        artist.set_animated(True)
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    with Progress(len(steps), unit="frame") as bar:
        for step in steps:
            canvas.restore_region(background)
            counter.set_text(f"step {step:,}")
            for trail in trails:
                trail.show_until(step)
            for artist in moving:
                figure.draw_artist(artist)
            bar.update()
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
