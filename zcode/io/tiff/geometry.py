"""A TIFF's resolution, voxel size and place on Earth. Camera tags are never taken."""

from typing import Any
from xml.etree import ElementTree

# ModelPixelScale, ModelTiepoint, ModelTransformation, the three GeoKey tags and RPC coefficients.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_IMAGEJ_KEYS = (
    "spacing",
    "unit",
    "yunit",
    "zunit",
    "finterval",
    "tunit",
    "fps",
    "xorigin",
    "yorigin",
    "zorigin",
)
_OME_PREFIXES = ("PhysicalSize", "TimeIncrement")
_RESOLUTION_UNITS = {2: 25.4, 3: 10.0}
_MILLIMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00B5m", "micron", "microns"), 1e-3),
    **{"nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3, "inch": 25.4},
}


def geometry(tiff: Any, page: Any, series: int | None) -> dict[str, Any]:
    """`spacing` and `native` for a Raster. `native["tiff"]` holds arguments for tifffile's `write`."""
    options: dict[str, Any] = {"metadata": {}, "compression": None if page.compression == 1 else "zlib"}
    tags = (page.tags[code] for code in _GEO_TAGS if code in page.tags)
    options["extratags"] = [(tag.code, int(tag.dtype), tag.count, _value(tag), True) for tag in tags]
    flavour, unit, spacing = None, _RESOLUTION_UNITS.get(page.resolutionunit), {}

    if series is not None and tiff.is_ome:
        sizes = ElementTree.fromstring(tiff.ome_metadata).findall(".//{*}Pixels")[series].attrib
        flavour, options["metadata"] = "ome", {k: v for k, v in sizes.items() if k.startswith(_OME_PREFIXES)}
        for axis in "XYZ":
            scale = _MILLIMETRES.get(sizes.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            spacing[axis] = float(sizes.get(f"PhysicalSize{axis}", 0)) * scale
    elif series is not None:
        given = tiff.imagej_metadata or (tiff.shaped_metadata[series] if tiff.is_shaped else {})
        options["metadata"] = {key: given[key] for key in _IMAGEJ_KEYS if key in given}
        flavour, unit = "imagej" if tiff.is_imagej else None, _MILLIMETRES.get(str(given.get("unit")), unit)
        if unit and isinstance(given.get("spacing"), int | float):
            spacing["Z"] = given["spacing"] * _MILLIMETRES.get(str(given.get("zunit")), unit)

    resolution = [page.tags.valueof(code) for code in (282, 283)]
    if all(isinstance(ratio, tuple) and len(ratio) == 2 and min(ratio) > 0 for ratio in resolution):
        turned = page.tags.valueof(274) in (5, 6, 7, 8)
        options.update(resolution=resolution[:: -1 if turned else 1], resolutionunit=page.resolutionunit)
        for axis, (pixels, units) in zip("XY", resolution, strict=True):
            spacing[axis] = spacing.get(axis) or (unit or 0) * units / pixels
    return {
        "spacing": {axis: step for axis, step in spacing.items() if step > 0},
        "native": {"tiff": options, "tiff_flavour": flavour},
    }


def _value(tag: Any) -> Any:
    return tag.value.encode() if isinstance(tag.value, str) else tag.value
