"""Whether a result may be written, and whether it already has been."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from zcode.errors import InputError
from zcode.io import read, read_record
from zcode.io.formats import is_zarr

RECORD_FORMAT = 1
#: Flushing a smaller result takes longer than making it, so it is read back before it is trusted instead.
FLUSHED_BYTES = 2**20


class Inputs:
    """The files and stores that a command reads, known by identity so that no link hides one."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._identities = set()
        self._stores = set()
        for path in paths:
            self._identities.add(_identity(path))
            for parent in _stores_around(Path(os.path.realpath(path))):
                self._stores.add(parent)
        self._identities.discard(None)

    def __contains__(self, target: Path) -> bool:
        """Whether writing at `target` would destroy or change an input."""
        if _identity(target) in self._identities:
            return True
        real = Path(os.path.realpath(target))
        return bool(self._stores) and (
            real in self._stores or any(_identity(parent) in self._identities for parent in real.parents)
        )


def _stores_around(path: Path) -> list[Path]:
    """The path if it is a folder, and every folder around it that could be replaced as a Zarr store."""
    if not path.is_dir() and ".zarr" not in str(path).lower():
        return []
    return [path, *(parent for parent in path.parents if parent.suffix.lower() == ".zarr")]


def _identity(path: str | Path) -> int | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev << 128 | status.st_ino


def check_replaceable(target: Path, *, force: bool, is_input: bool, shown: Path | None = None) -> None:
    """Refuse to write over an input, or without `force` over anything."""
    shown = shown or target
    if is_input:
        raise InputError(f"{shown} is an input, and inputs are never overwritten; choose another output")
    if not os.path.lexists(target):
        return
    if target.exists() and not (target.is_file() or is_zarr(target)):
        raise InputError(f"{shown} exists and is not a file; choose another output")
    if not force:
        raise InputError(
            f"{shown} exists, and was not made from this input with these settings; "
            "choose another output, or pass --force to replace it"
        )


def is_made_from(target: Path, record: dict[str, Any]) -> bool:
    return (read_record(target) or {}).items() >= record.items()


def is_whole(target: Path) -> bool:
    """Whether a result survived any power cut since it was written."""
    try:
        return target.is_dir() or target.stat().st_size >= FLUSHED_BYTES or bool(read(target))
    except InputError:
        return False


def digest(path: Path) -> str:
    """The SHA-256 of a file; for a store, of its files' names and digests."""
    if path.is_dir():
        files = sorted(file for file in path.rglob("*") if file.is_file())
        listing = "".join(f"{digest(file)}  {file.relative_to(path).as_posix()}\n" for file in files)
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def new_record(command: str, settings: dict[str, Any], source: Path) -> dict[str, Any]:
    """What decides a result. A result whose record holds all of this is up to date."""
    return {
        "format": RECORD_FORMAT,
        "command": command,
        "settings": settings,
        "source_sha256": digest(source),
    }
