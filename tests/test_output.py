import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from symgd import minimize, plots
from symgd.output import write_whole

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and devices")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("steps.csv", lambda run, path: run.history.to_csv(path)),
        ("steps.png", lambda run, path: plots.save(path, run)),
        ("steps.gif", lambda run, path: plots.Animation(b"GIF89a", (0,)).save(path)),
    ],
)
def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch, name, save):
    def full(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / name).write_text("old")
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match=name):
        save(minimize("x^2", 1), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@posix
def test_a_link_and_the_permissions_survive(tmp_path):
    (file := tmp_path / "file").write_text("old")
    file.chmod(0o660)
    (link := tmp_path / "link").symlink_to(file)
    write_whole(link, b"new")
    assert link.is_symlink()
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o660)


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_whole(pipe, b"steps")
        assert pipe.is_fifo() and reader.read() == b"steps"


@posix
def test_standard_output_keeps_what_it_holds_when_it_is_a_file(tmp_path):
    command = [sys.executable, "-m", "symgd", "minimize", "x^2", "--history", "/dev/stdout"]
    with (tmp_path / "log").open("w") as log:
        subprocess.run(command, stdout=log, timeout=60, check=True)
    text = (tmp_path / "log").read_text()
    assert text.startswith("converged") and "\nstep,x," in text
