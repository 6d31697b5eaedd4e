"""What a command does to one file."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np

from zcode import io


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

    @property
    def colour_needed(self) -> bool:
        return True

    @abstractmethod
    def make(self, picture: io.Picture, threads: int) -> io.Picture:
        """The result. Its notes are shown to the user, and what it chose is recorded."""

    def result_type(self, dtype: np.dtype[Any], source: Path) -> np.dtype[Any]:
        """The result's dtype for a photograph of `dtype`, which decides between PNG and TIFF."""
        return dtype

    def default_suffix(self, source: Path) -> str:
        return io.default_suffix(source, lambda dtype: self.result_type(dtype, source))
