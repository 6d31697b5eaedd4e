"""PNG through libpng, which keeps 16 bits in colour and checks every checksum, unlike Pillow."""

import struct
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import putchunk

from zcode.errors import InputError
from zcode.io import pillow
from zcode.io.picture import Picture, check_size, of_samples

_HEADER_END = 33  # The signature and the IHDR chunk have fixed sizes.
_LONGEST_SIDE = 1_000_000  # libpng's limit.


def peek(path: Path, kind: str) -> tuple[int, Any]:
    with pillow.open_image(path, kind) as image:
        return image.n_frames, np.uint16 if _is_deep(image) else np.uint8


def read(path: Path, kind: str, max_pixels: int) -> Picture:
    with pillow.open_image(path, kind) as image:
        check_size((image.n_frames, *image.size), max_pixels)
        if image.n_frames > 1 and not _is_deep(image):
            return pillow.read(path, kind, max_pixels)
        data = path.read_bytes()
        if image.n_frames > 1:
            raster = of_samples(imagecodecs.apng_decode(data), "TYX")
        else:
            raster = of_samples(imagecodecs.png_decode(data), "YX")
        # EXIF may follow the pixels, so Pillow decodes them all to look for it.
        may_turn = any(mark in data for mark in (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp"))
        return Picture([pillow.as_shown(raster, image, image.getexif() if may_turn else {})])


def read_record(path: Path) -> str:
    with pillow.open_image(path, "png") as image:
        return image.info.get("zcode", "")


def write(picture: Picture, path: Path, name: str, record: str) -> None:
    (raster,) = picture.rasters
    shape = raster.pixels.shape[: len(raster.axes.removesuffix("S"))]
    if len(shape) != 2 or max(shape) > _LONGEST_SIDE:
        size = "x".join(map(str, shape))
        raise InputError(f"PNG holds one 2-D image, not {size}; write .tif, .nii.gz or .npy")
    if raster.pixels.dtype not in (np.uint8, np.uint16):
        raise InputError(f"PNG holds 8 or 16 bits, not {raster.pixels.dtype}; write .tif, .nii.gz or .npy")
    # Codes are not smooth, so filters and harder compression cost time and save nothing.
    samples = np.ascontiguousarray(raster.with_alpha_joined())
    data = memoryview(imagecodecs.png_encode(samples, level=1, filter=imagecodecs.PNG.FILTER.NONE))
    per_metre = [round(1000 / raster.spacing[axis]) for axis in raster.axes[1::-1] if axis in raster.spacing]
    with path.open("wb") as file:
        file.write(data[:_HEADER_END])
        if record:
            putchunk(file, b"tEXt", b"zcode\0" + record.encode("ascii"))
        if len(per_metre) == 2 and max(per_metre) < 2**31:
            putchunk(file, b"pHYs", struct.pack(">IIB", *per_metre, 1))
        file.write(data[_HEADER_END:])


def _is_deep(image: Any) -> bool:
    return ";16" in image.tile[0].args
