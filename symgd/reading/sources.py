"""The bytes of a file or of standard input, unpacked if they are in gzip."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path

from symgd.report import printable

LARGEST_UNPACKED = 250_000_000  # bytes; a small file can unpack to a thousand times its size
_GZIP = b"\x1f\x8b"


def read_stdin() -> bytes:
    """Bytes, since Python would decode them in the locale's code page."""
    if not hasattr(sys.stdin, "buffer"):
        raise ValueError("there is no standard input to read")
    return sys.stdin.buffer.read()


def read_bytes(path: str | os.PathLike[str]) -> tuple[bytes, str]:
    """The content of a file, or of standard input for "-", and its name for messages."""
    source = "standard input" if path == "-" else printable(Path(path).name)
    try:
        data = read_stdin() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {printable(str(path))}: {error.strerror}") from error
    return _unpacked(data, source) if data.startswith(_GZIP) else data, source


def _unpacked(data: bytes, source: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            unpacked = file.read(LARGEST_UNPACKED + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{source} is a damaged gzip file: {error}") from error
    if len(unpacked) > LARGEST_UNPACKED:
        raise ValueError(
            f"{source} unpacks to more than {LARGEST_UNPACKED:,} bytes; unpack it yourself first"
        )
    return unpacked
