"""Tiled TIFFs and Zarr stores, read a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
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
    to_raster: Any
    notes: list[str]


class TiledSource:
    """Holds no open file, so it can be sent to a worker."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened(check=True) as (array, stored_axes, _, self.notes):
            #: The stored axes, sizes and chunk sizes without the samples, which are always read whole.
            self.axes = stored_axes.replace("S", "")
            self.shape, self.chunks = (
                tuple(n for n, axis in zip(sizes, stored_axes, strict=True) if axis != "S")
                for sizes in (array.shape, array.chunks)
            )

    def read(self, picks: list[Any]) -> Raster:
        """The raster of a slice, or an array of indices, on each axis."""
        with self._opened() as (array, stored_axes, to_raster, _):
            remaining = iter(picks)
            selection = tuple(slice(None) if axis == "S" else next(remaining) for axis in stored_axes)
            return to_raster(array.oindex[selection])

    @contextmanager
    def _opened(self, check: bool = False) -> Iterator[_Stored]:
        from zcode.io.zarr import Layout, zarr  # type: ignore[attr-defined]

        with plain_errors(self.path) as kind:
            if kind == "zarr":
                layout = Layout(self.path)
                yield _Stored(layout.array, layout.axes, layout.raster, layout.notes)
                return
            from zcode.io.tiff.reading import check_segments, opened, to_raster

            with opened(self.path) as (tiff, (part,), notes), part.stored.aszarr(level=0) as store:
                if check:
                    check_segments(tiff, part)
                array = zarr.open_array(store, mode="r")
                yield _Stored(array, part.stored.axes, lambda stored: to_raster(tiff, part, stored), notes)
