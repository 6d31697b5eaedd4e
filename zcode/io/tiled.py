"""Tiled TIFFs and Zarr stores, read a block at a time."""

import functools
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from zcode.io import plain_errors
from zcode.io.formats import format_named
from zcode.io.picture import MAX_PIXELS, Raster

#: The default limit on a file that is streamed.
MAX_STREAMED_PIXELS = 2**38
#: A smaller TIFF is faster to read whole.
STREAM_FROM = 2**27


def should_stream(source: Path, name: str) -> bool:
    """Whether `source` can and should be streamed to a result called `name`."""
    target_kind = format_named(name)
    if target_kind not in ("tiff", "zarr"):
        return False
    with plain_errors(source) as kind:
        if kind != "tiff":
            return kind == "zarr"
        from zcode.io.tiff.reading import opened

        with opened(source) as (_, parts, _):
            page, pixels = parts[0].stored.keyframe, parts[0].pixels
            if len(parts) > 1 or not page.is_tiled or page.tags.valueof(274, 1) != 1:
                return False
    # Without the extra, read it whole if that is allowed; if not, streaming will ask for the extra.
    return pixels >= STREAM_FROM and (pixels > MAX_PIXELS or all(map(find_spec, ("dask", "zarr"))))


class _Stored(NamedTuple):
    array: Any
    #: The array's own axes, in which S is the samples.
    axes: str
    to_raster: Callable[[Any], Raster]
    notes: list[str]


class TiledSource:
    """It can be sent to a worker, which opens the file for itself."""

    def __init__(self, path: Path) -> None:
        self.path = path
        array, stored_axes, _, self.notes = self._stored
        #: The sizes and chunk sizes without the samples, which are always read whole.
        self.shape, self.chunks = (
            tuple(n for n, axis in zip(sizes, stored_axes, strict=True) if axis != "S")
            for sizes in (array.shape, array.chunks)
        )

    def read(self, picks: list[Any]) -> Raster:
        """The raster of a slice, or an array of indices, on each axis."""
        array, stored_axes, to_raster, _ = self._stored
        remaining = iter(picks)
        selection = tuple(slice(None) if axis == "S" else next(remaining) for axis in stored_axes)
        with plain_errors(self.path):
            return to_raster(array.oindex[selection])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_stored"}

    @functools.cached_property
    def _stored(self) -> _Stored:
        from zcode.io.zarr import Layout, array_of

        with plain_errors(self.path) as kind:
            if kind == "zarr":
                layout = Layout(self.path)
                return _Stored(layout.array, layout.axes, layout.raster, layout.notes)
            from zcode.io.tiff.reading import check_segments, interpreter, opened

            files = ExitStack()
            weakref.finalize(self, files.close)
            tiff, (part,), notes = files.enter_context(opened(self.path))
            check_segments(tiff, part)
            array = array_of(files.enter_context(part.stored.aszarr(level=0)))
            return _Stored(array, part.axes, interpreter(tiff, part), notes)
