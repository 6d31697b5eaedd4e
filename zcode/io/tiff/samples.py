"""What a TIFF page's stored samples mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from zcode.errors import InputError
from zcode.io.appearance import cmyk_to_rgb, to_8_bits
from zcode.io.picture import Raster

_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.MASK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
    PHOTOMETRIC.YCBCR: 3,
}
_DECODED_TO_RGB = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.APERIO_JP2000_YCBC)


@dataclass(frozen=True)
class Samples:
    photometric: int
    bits: int
    palette: NDArray[np.uint8] | None
    #: Indices on the samples' axis.
    shown: list[int]
    alpha: int | None

    @classmethod
    def of(cls, page: Any) -> "Samples":
        # Without the tag, tifffile says MinIsWhite, but viewers show zero as black.
        photometric = page.photometric if 262 in page.tags else PHOTOMETRIC.MINISBLACK
        if (
            photometric == PHOTOMETRIC.YCBCR
            and page.compression in _DECODED_TO_RGB
            and page.planarconfig == 1
        ):
            photometric = PHOTOMETRIC.RGB
        colours, count = _COLOUR_SAMPLES.get(photometric, 0), page.samplesperpixel
        if not 0 < colours <= count:
            name = getattr(photometric, "name", photometric)
            raise InputError(f"its colour model, {name}, is not read; export it as grey or RGB")
        extras = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (colours == 3 and count == 4)
        first_extra = count - len(extras)
        alpha = next((i for i, use in enumerate(extras, first_extra) if use != EXTRASAMPLE.UNSPECIFIED), None)
        palette = None
        if photometric == PHOTOMETRIC.PALETTE:
            # Some writers put 8-bit colours in the 16-bit table; libtiff takes them as they are too.
            palette = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).T.astype(np.uint8)
        bits = page.bitspersample if isinstance(page.bitspersample, int) else 8
        return cls(photometric, bits, palette, [i for i in range(count) if i != alpha], alpha)

    def raster(self, stored: NDArray[Any], axes: str, **metadata: Any) -> Raster:
        """The raster that `stored`, with tifffile's `axes`, shows."""
        if "S" not in axes and len(self.shown) + (self.alpha is not None) > 1:
            return Raster(stored, axes, **metadata)  # The metadata names the samples Z, say, and it decides.
        stored = np.moveaxis(stored, axes.index("S"), -1) if "S" in axes else stored[..., None]
        axes = axes.replace("S", "")
        values = stored if self.alpha is None else stored[..., self.shown]
        alpha = None if self.alpha is None else self._spread(stored[..., self.alpha])
        if self.palette is not None:
            return Raster(self.palette.take(values[..., 0], axis=0), axes + "S", alpha, **metadata)
        if self.photometric == PHOTOMETRIC.MINISWHITE:
            values = self._inverted(values)
        values = self._spread(values)
        if len(self.shown) == 1:
            return Raster(values[..., 0], axes, alpha, **metadata)
        if len(self.shown) > _COLOUR_SAMPLES[PHOTOMETRIC(self.photometric)]:
            # Bands such as near infrared have no place in a grey value, so every band is a channel.
            at = axes.index("Y")
            bands = np.moveaxis(values, -1, at)
            alpha = None if alpha is None else np.broadcast_to(np.expand_dims(alpha, at), bands.shape)
            return Raster(bands, f"{axes[:at]}C{axes[at:]}", alpha, **metadata)
        if self.photometric == PHOTOMETRIC.SEPARATED:
            values = cmyk_to_rgb(values)
        elif self.photometric == PHOTOMETRIC.YCBCR:
            values = _ycbcr_to_rgb(values)
        return Raster(values, axes + "S", alpha, **metadata)

    def _inverted(self, values: NDArray[Any]) -> NDArray[Any]:
        if values.dtype.kind == "u":
            return (2**self.bits - 1) - values
        return 1 - values if values.dtype.kind == "f" else ~values

    def _spread(self, values: NDArray[Any]) -> NDArray[Any]:
        return to_8_bits(values, 2**self.bits - 1) if self.bits < 8 else values


def _ycbcr_to_rgb(values: NDArray[Any]) -> NDArray[Any]:
    from PIL import Image

    if values.dtype != np.uint8:
        raise InputError("YCbCr is read only at 8 bits; export it as RGB")
    row = Image.frombytes("YCbCr", (values.size // 3, 1), values.tobytes())
    return np.asarray(row.convert("RGB")).reshape(values.shape)
