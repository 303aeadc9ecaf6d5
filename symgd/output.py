"""Files that symgd writes. Each is written whole or not at all."""

import os
import secrets
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Write beside the file, then take its place, so that a failure leaves the old one."""
    target = Path(path).resolve()
    draft = target.with_name(f".symgd-{secrets.token_hex(8)}.tmp")
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666, exist_ok=False)
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
