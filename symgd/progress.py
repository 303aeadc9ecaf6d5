"""A progress bar for work that turns out to be slow."""

import sys
import time
from typing import Any, Self

PATIENCE = 1.0  # seconds before a bar appears


class Progress:
    """With `show` None, the bar appears on a terminal or in a notebook, and never in a pipe."""

    def __init__(self, total: int | None, show: bool | None = None, unit: str = "step") -> None:
        self._total, self._show, self._unit = total, show, unit
        self._started, self._done = time.monotonic(), 0
        self._bar: Any = None

    def update(self, count: int = 1) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._show is not False and time.monotonic() - self._started > PATIENCE:
            self._show = self._show or "ipykernel" in sys.modules or sys.stderr.isatty()
            if self._show:
                from tqdm import tqdm

                self._bar = tqdm(
                    total=self._total,
                    initial=self._done,
                    unit=self._unit,
                    unit_scale=True,
                    leave=False,
                )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
