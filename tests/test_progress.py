import io
import sys
import threading

import pytest

from symgd import progress


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal, self.counted = terminal, threading.Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        if "7/10" in text:
            self.counted.set()
        return super().write(text)


def stderr(monkeypatch, terminal, patience):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(sys, "stderr", Stream(terminal))
    return sys.stderr


@pytest.mark.parametrize(("terminal", "show"), [(True, None), (False, True)])
def test_slow_work_shows_its_count_and_then_clears_the_line(monkeypatch, terminal, show):
    stream = stderr(monkeypatch, terminal, 0)
    with progress.Progress(10, show) as bar:
        bar.update(7)
        assert stream.counted.wait(30)
    assert stream.getvalue().endswith(" \r")


@pytest.mark.parametrize(
    ("terminal", "show", "patience"), [(False, None, 0), (True, False, 0), (True, None, 60)]
)
def test_pipes_and_quick_work_get_no_bar(monkeypatch, terminal, show, patience):
    stream = stderr(monkeypatch, terminal, patience)
    with progress.Progress(10, show) as bar:
        bar.update(7)
        stream.counted.wait(0.2)
    assert stream.getvalue() == ""
