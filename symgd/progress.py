"""A progress bar for work that turns out to be slow."""

import sys
import threading
from importlib import import_module
from typing import Self

PATIENCE = 1.0  # seconds before a bar appears
_REFRESH = 0.1


class Progress:
    """With `show` None, the bar appears on a terminal or in a notebook, and never in a pipe.

    A thread of its own draws it, so its clock runs even during one long step.
    """

    def __init__(self, total: int | None, show: bool | None = None, unit: str = "step") -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._shown = _watched() if show is None else show
        self._loading = False

    def update(self, count: int = 1) -> None:
        self._done += count
        if self._loading:  # wait for the other thread's import, which crawls beside busy work
            import_module("tqdm")

    def __enter__(self) -> Self:
        if self._shown:
            self._ended = threading.Event()
            self._painter = threading.Thread(target=self._paint, name="symgd-bar", daemon=True)
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._ended.set()
            self._painter.join()

    def _paint(self) -> None:
        if self._ended.wait(PATIENCE):
            return
        self._loading = True
        from tqdm import tqdm

        self._loading = False
        look = {"unit": f" {self._unit}s", "unit_scale": (self._total or 0) > 9999, "leave": False}
        stream = sys.stdout if _in_notebook() else sys.stderr  # a notebook paints errors red
        with tqdm(file=stream, total=self._total, initial=self._done, miniters=0, **look) as bar:
            while not self._ended.wait(_REFRESH):
                bar.update(self._done - bar.n)


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith("ipykernel")


def _watched() -> bool:
    return _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
