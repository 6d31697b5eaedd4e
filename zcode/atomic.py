"""Files that appear whole under their final name, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".zcode-partial"


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path beside `path`; a file or folder written there becomes `path` on success.

    `durable` flushes a file to the disk first, so that a power cut cannot leave it short either.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, displaced = (path.with_name(f".{os.urandom(6).hex()}{PARTIAL}") for _ in range(2))
    try:
        yield partial
        if partial.is_dir():
            if os.path.lexists(path):
                path.rename(displaced)  # A rename cannot replace a folder.
        elif durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        _remove(partial)
        if os.path.lexists(displaced):
            displaced.rename(path)
        raise
    _remove(displaced)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
