"""Writing files so that a failure leaves the old one whole."""

import glob
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fastdp.kernels.threads import interruptibly

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once it is fully on disk."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or device cannot be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(_draft_name(target.name[:100], uuid.uuid4().hex[:8]))
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            interruptibly(os.fsync, (file.fileno(),), file.tell())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)


def discard_drafts(path: PathLike) -> None:
    """Delete what killed processes left half-written in `replacing(path)`."""
    target = Path(path).resolve()
    for draft in target.parent.glob(_draft_name(glob.escape(target.name), "[0-9a-f]" * 8)):
        draft.unlink(missing_ok=True)


def _draft_name(name: str, tag: str) -> str:
    return f".{name}.{tag}.tmp"
