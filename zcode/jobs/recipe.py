"""What a command does to one file."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from zcode import io


class Streamed(Protocol):
    """A result that is written block by block."""

    notes: list[str]
    chosen: dict[str, Any]

    def write(self, path: Path, name: str, record: dict[str, Any]) -> None: ...


class Recipe(ABC):
    """It is shared by threads, and pickled for a cluster."""

    command: str
    max_pixels: int | None = None
    #: Files besides the sources that it reads, which must not be overwritten either.
    reads: tuple[Path, ...] = ()

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the result besides the source, as JSON values."""

    @abstractmethod
    def make(self, picture: io.Picture, threads: int) -> io.Picture:
        """The result. Its notes are shown to the user, and what it chose is recorded."""

    def result_type(self, dtype: np.dtype[Any], source: Path) -> np.dtype[Any]:
        """The result's dtype for a photograph of `dtype`, which decides between PNG and TIFF."""
        return dtype

    def default_suffix(self, source: Path) -> str:
        return io.default_suffix(source, lambda dtype: self.result_type(dtype, source))

    def streams(self, source: Path, name: str) -> bool:
        """Whether `stream` should make the result called `name`, in place of `make`."""
        return False

    def stream(self, source: Path, name: str, engine: Any) -> Streamed:
        raise NotImplementedError
