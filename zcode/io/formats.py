"""Telling formats apart: inputs by their first bytes, outputs by their names."""

import os
import re
import stat
import zlib
from contextlib import suppress
from pathlib import Path

from zcode.errors import InputError, OptionError

OUTPUT_SUFFIXES = {
    "png": (".png",),
    "tiff": (".tif", ".tiff"),
    "nifti": (".nii.gz", ".nii"),
    "npy": (".npy",),
    "zarr": (".zarr",),
}
UNKNOWN = "not a PNG, JPEG, TIFF, BMP, GIF, WebP, PGM/PPM, NIfTI, .npy or Zarr image; convert it to one"

_LOSSY = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".gif", ".heic", ".avif")
# Camera raw files look like TIFFs, but their first page is only a preview.
_CAMERA_RAW = (".arw", ".cr2", ".dng", ".nef", ".orf", ".pef", ".rw2")
#: A file with one of these names that cannot be read is a failure, and not just some other file.
IMAGE_SUFFIXES = (
    *(suffix for suffixes in OUTPUT_SUFFIXES.values() for suffix in suffixes),
    *_LOSSY,
    *_CAMERA_RAW,
    *(
        ".bmp",
        ".pbm",
        ".pgm",
        ".pnm",
        ".ppm",
        ".btf",
        ".heif",
        ".jp2",
        ".jxl",
        ".dcm",
        ".hdr",
        ".czi",
        ".nd2",
    ),
)

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<gif>GIF8[79]a)"
    rb"|(?P<webp>RIFF....WEBP)|(?P<bmp>BM.{12}[\x0c-\x7c]\0\0\0)|(?P<npy>\x93NUMPY)"
    rb"|(?P<netpbm>P[1-6]\s+(#|\d+\s+[#\d]))|(?P<nifti>.{344}n\+1\0|....n\+2\0)",
    re.DOTALL,
)


def identify(path: Path) -> str | None:
    """The format of an existing file or Zarr store, or None."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        if is_zarr(path):
            return "zarr"
        raise InputError("this is a folder; name an image, or use zcode batch")
    if not stat.S_ISREG(mode):
        raise InputError("this is a pipe or a device; name a file, or give - for standard input")
    if path.suffix.lower() in _CAMERA_RAW:
        raise InputError("camera raw files are not read; develop it to a 16-bit TIFF")
    with path.open("rb") as file:
        head = file.read(4096)
    zipped = head.startswith(b"\x1f\x8b")
    if zipped:
        with suppress(zlib.error):
            head = zlib.decompressobj(wbits=31).decompress(head, 512)
    found = _SIGNATURES.match(head)
    return found.lastgroup if found and (found.lastgroup == "nifti" or not zipped) else None


def is_zarr(folder: str | Path) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ("zarr.json", ".zarray", ".zgroup"))


def format_named(name: str) -> str:
    """The output format that a file name asks for."""
    for kind, suffixes in OUTPUT_SUFFIXES.items():
        if name.lower().endswith(suffixes):
            return kind
    lossy = name.lower().endswith(_LOSSY)
    why = "that format is lossy and would change the values" if lossy else "zcode does not write that format"
    raise OptionError(f"{name}: {why}; write .png, .tif, .nii.gz, .npy or .zarr")


def split_name(name: str) -> tuple[str, str]:
    """A file's stem and suffix; `.nii.gz` is one suffix."""
    return (name[:-7], name[-7:]) if name.lower().endswith(".nii.gz") else os.path.splitext(name)
