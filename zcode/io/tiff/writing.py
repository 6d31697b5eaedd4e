"""Writing a TIFF of the same kind, axes and geometry as its source."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import TiffWriter

from zcode.io.picture import Picture, Raster
from zcode.io.tiff.reading import RECORD_PREFIX

TILE = 512


def write(picture: Picture, path: Path, name: str, record: str) -> None:
    parts = [arranged(raster) for raster in picture.rasters]
    size = sum(values.nbytes for values, _ in parts)
    with writer(path, picture.rasters[0], size, imagej_allowed=len(parts) == 1) as tiff:
        for raster, (values, axes) in zip(picture.rasters, parts, strict=True):
            tiff.write(values, **options(raster, axes, record))


def write_tiles(
    path: Path, like: Raster, shape: tuple[int, ...], tiles: Iterator[bytes], record: str
) -> None:
    """Write an image of `shape`, otherwise like `like`, from the output of `encode_tiles`, row by row."""
    values, axes = arranged(like)
    shape = (*shape, *values.shape[len(shape) :])
    how = options(like, axes, record) | {"compression": "zlib", "compressionargs": None, "tile": (TILE, TILE)}
    with writer(path, like, math.prod(shape) * values.itemsize, imagej_allowed=False) as tiff:
        tiff.write(tiles, shape=shape, dtype=values.dtype, **how)


def encode_tiles(plane: NDArray[Any]) -> list[list[bytes]]:
    """The compressed tiles, in rows, of part of a page that starts at a tile's corner."""
    padding = [(0, -n % TILE) for n in plane.shape[:2]] + [(0, 0)] * (plane.ndim - 2)
    plane = np.pad(plane, padding) if padding[0][1] or padding[1][1] else plane
    return [
        [
            bytes(imagecodecs.deflate_encode(plane[y : y + TILE, x : x + TILE].tobytes(), level=1))
            for x in range(0, plane.shape[1], TILE)
        ]
        for y in range(0, plane.shape[0], TILE)
    ]


def writer(path: Path, raster: Raster, size: int, imagej_allowed: bool) -> TiffWriter:
    big = size > 2**32 - 2**27
    flavour = raster.native.get("tiff_flavour")
    imagej_holds = raster.pixels.dtype in (np.uint8, np.uint16, np.float32) and raster.alpha is None
    if "S" in raster.axes:
        imagej_holds = imagej_holds and raster.pixels.dtype == np.uint8
    imagej = flavour == "imagej" and imagej_allowed and imagej_holds and not big
    return TiffWriter(path, bigtiff=big, imagej=imagej, ome=flavour == "ome" and raster.pixels.itemsize < 8)


def arranged(raster: Raster) -> tuple[NDArray[Any], str]:
    """The values with space last, before any samples, and TIFF's letters for their axes."""
    values = raster.with_alpha_joined()
    axes = raster.axes.removesuffix("S")
    samples = "S" * (values.ndim - len(axes))
    if "tiff" in raster.native or axes.endswith("YX"):
        return values, axes + samples
    spatial = raster.spatial_axes()
    others = [axis for axis in range(len(axes)) if axis not in spatial]
    values = values.transpose([*others, *spatial, *range(len(axes), values.ndim)])
    if len(spatial) == 1:
        values = np.expand_dims(values, len(others))
    space = ("V" * len(spatial) + "ZYX")[-max(len(spatial), 2) :]
    return values, "".join(axes[axis] for axis in others) + space + samples


def options(raster: Raster, axes: str, record: str) -> dict[str, Any]:
    """The arguments of tifffile's `write`, besides the values."""
    given = raster.native.get("tiff") or _from_spacing(raster)
    return {
        **given,
        "metadata": {**given["metadata"], "axes": axes},
        "photometric": "rgb" if "S" in raster.axes else "minisblack",
        "planarconfig": "contig" if "S" in axes else None,
        "extrasamples": None if raster.alpha is None else ["unassalpha"],
        "compressionargs": {"level": 1} if given["compression"] else None,
        "software": RECORD_PREFIX + record,
    }


def _from_spacing(raster: Raster) -> dict[str, Any]:
    steps = [raster.spacing.get(raster.axes[axis], 0) for axis in reversed(raster.spatial_axes())]
    given: dict[str, Any] = {"metadata": {}, "compression": "zlib"}
    if len(steps) >= 2 and all(steps[:2]):
        given.update(resolution=[10 / step for step in steps[:2]], resolutionunit="centimeter")
        if len(steps) > 2 and steps[2]:
            given["metadata"] = {"spacing": steps[2], "zunit": "mm"}
    return given
