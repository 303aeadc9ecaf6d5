"""Files that symgd writes. Each is written whole or not at all, and never over an input."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

STDIN, STDOUT, STDERR = 0, 1, 2


def write_whole(path: PathLike, content: bytes) -> None:
    """Replace a file in one step. A device, a pipe or an open stream is written to in place."""
    file = _ordinary_file(path)
    stream = next((s for s in (STDOUT, STDERR) if file and file == _ordinary_file(s)), None)
    is_descriptor = Path(path).parent.resolve() == Path("/dev/fd").resolve()
    try:
        if stream or is_descriptor or (os.path.exists(path) and not file):
            with open(os.dup(stream) if stream else path, "ab") as opened:
                opened.write(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        if error.errno:
            error.filename = os.fspath(path)  # not the draft's name
        raise


def _replace(target: Path, content: bytes) -> None:
    """Write beside the file, then take its place, so that a failure leaves the old one."""
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".symgd-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike | int]) -> None:
    """Refuse an output that cannot be written, or is an input or another output by any name.

    An input is a path or a file descriptor.
    """
    read = set(map(_ordinary_file, inputs))
    written: set[object] = set()
    for path in outputs:
        target, shown = Path(os.path.realpath(path)), os.fspath(path)
        if target.is_dir():
            raise ValueError(f"{shown} is a directory, not a file")
        if not (file := _ordinary_file(path)) and os.path.exists(path):
            continue  # a device or a pipe holds nothing to lose
        if not target.parent.is_dir():
            raise ValueError(f"there is no folder {target.parent}")
        if file and file in read:
            raise ValueError(f"{shown} is an input; write to another file")
        if (identity := file or target) in written:
            raise ValueError(f"two outputs go to {shown}; give each a file of its own")
        if file and not os.access(target, os.W_OK):
            raise ValueError(f"{shown} is read-only")
        written.add(identity)


def _ordinary_file(path: PathLike | int) -> tuple[int, int] | None:
    """What all names and links of an ordinary file share."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
