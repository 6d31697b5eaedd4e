"""Find predictions and ground truth, read them, and tell contour maps from label images."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from zcode import io
from zcode.errors import InputError
from zcode.evaluation.thinning import thin
from zcode.segmentation.cracks import Cracks

Array = NDArray[Any]
Kind = Literal["contours", "labels"]
Source = Path | Array
Collection = str | os.PathLike[str] | Mapping[str, Source | Sequence[Source]]

_SUFFIXES = {".mat", ".png", ".tif", ".tiff", ".npy"}


class Reading(NamedTuple):
    """How a collection's plain pictures are meant. `is_binary`: they hold only 0 and 1."""

    kind: Kind
    is_binary: bool


class ContourMap(NamedTuple):
    strength: Array
    cracks: Cracks | None = None


class Human(NamedTuple):
    boundary: Array
    regions: Array | None


def gather(collection: Collection) -> dict[str, list[Source]]:
    """Each image's files or arrays, by name. A subfolder holds several for one image."""
    if isinstance(collection, Mapping):
        return {
            name: [_source(part) for part in (value if isinstance(value, list | tuple) else [value])]
            for name, value in collection.items()
        }
    root = Path(collection)
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    found: dict[str, list[Source]] = {}
    for path in _visible(root) if root.is_dir() else [root]:
        files: list[Source] = [
            file for file in (_visible(path) if path.is_dir() else [path]) if file.suffix.lower() in _SUFFIXES
        ]
        name = path.name if path.is_dir() else path.stem
        if files and found.setdefault(name, files) is not files:
            raise InputError(f"{root} holds two entries for the image {name}; keep one")
    if not found:
        raise InputError(f"{root}: found no {', '.join(sorted(_SUFFIXES))} file")
    return found


def pair(predictions: dict[str, list[Source]], names: Iterable[str]) -> dict[str, list[Source]]:
    """The prediction for each name. It may carry a tag, as `cat.contours.png` does for `cat`."""
    choices: dict[str, list[str]] = {name: [] for name in names}
    for name in predictions:
        choices.get(name if name in choices else name.rpartition(".")[0], []).append(name)
    if missing := [name for name, options in choices.items() if not options]:
        listed = ", ".join(missing[:5]) + (", ..." if len(missing) > 5 else "")
        raise InputError(
            f"no prediction for {len(missing)} of the {len(choices)} images with ground truth: {listed}"
        )
    for name, options in choices.items():
        if len(options) > 1:
            raise InputError(f"{' and '.join(options)} are each a prediction for {name}; keep one")
    return {name: predictions[options[0]] for name, options in choices.items()}


def survey(collection: dict[str, list[Source]], kind: Kind | None, role: str) -> Reading:
    """Decide once for a whole collection, so that a nearly blank picture is read like the rest."""
    examples: dict[str, str] = {}
    is_binary = True
    for name, sources in collection.items():
        for source in sources:
            if not _is_matlab(source):
                picture = _picture(source, name)
                is_binary &= bool(picture.max() <= 1)
                if kind is None and picture.any():
                    examples.setdefault(_look_of(picture), name)
    kinds: list[Kind] = [option for option in ("contours", "labels") if option in examples]
    if examples and len(kinds) != 1:
        seen = "; ".join(f"{name} looks like {look}" for look, name in examples.items())
        raise InputError(
            f"cannot tell how to read the {role} ({seen}); set --{role}-kind to contours "
            "(bright lines on black) or labels (one value a region)"
        )
    return Reading(kind or (kinds[0] if kinds else "contours"), is_binary)


def read_prediction(name: str, sources: list[Source], reading: Reading) -> ContourMap | list[Array]:
    """One contour map, or a list of label images."""
    if len(sources) == 1 and _is_matlab(sources[0]):
        variable, value = _matlab(sources[0], "ucm2", "segs")
        if variable == "segs":
            return [_picture(labels, str(sources[0])) for labels in value.ravel()]
        doubled = _strengths(_picture(value, str(sources[0])), name, True)
        if min(doubled.shape) < 3 or not all(side % 2 for side in doubled.shape):
            raise InputError(f"{sources[0]}: ucm2 must have shape (2H + 1, 2W + 1), not {doubled.shape}")
        return ContourMap(doubled[2::2, 2::2], Cracks(doubled[1::2, 2:-1:2], doubled[2:-1:2, 1::2]))
    pictures = [_picture(source, name) for source in sources]
    if reading.kind == "labels":
        return pictures
    if len(pictures) != 1:
        raise InputError(f"{name}: expected one contour map, found {len(pictures)}")
    return ContourMap(_strengths(pictures[0], name, reading.is_binary))


def read_humans(name: str, sources: list[Source], reading: Reading) -> list[Human]:
    humans = []
    for source in sources:
        if _is_matlab(source):
            for cell in _matlab(source, "groundTruth")[1].ravel():
                fields = cell.dtype.names or ()
                if "Boundaries" not in fields:
                    raise InputError(f"{source}: groundTruth must be a cell array of structs with Boundaries")
                regions = _picture(cell["Segmentation"].item(), name) if "Segmentation" in fields else None
                humans.append(Human(_picture(cell["Boundaries"].item(), name) > 0, regions))
        elif reading.kind == "labels":
            regions = _picture(source, name)
            humans.append(Human(thin(Cracks.between(regions).draw()), regions))
        else:
            humans.append(Human(thin(_picture(source, name) > 0), None))
    if not humans:
        raise InputError(f"{name}: the ground truth is empty")
    return humans


def _source(given: Any) -> Source:
    return Path(given) if isinstance(given, str | os.PathLike) else np.asarray(given)


def _visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _is_matlab(source: Source) -> bool:
    return isinstance(source, Path) and source.suffix.lower() == ".mat"


def _matlab(source: Source, *wanted: str) -> tuple[str, Array]:
    try:
        variables = loadmat(source, variable_names=wanted)
    except Exception as error:  # SciPy raises many types on a damaged file.
        raise InputError(
            f"{source}: cannot read it as a MATLAB file of version 7 or older ({error})"
        ) from error
    for variable in wanted:
        if variable in variables:
            return variable, variables[variable]
    raise InputError(f"{source}: holds no variable named {' or '.join(wanted)}")


def _picture(source: Source, name: str) -> Array:
    if isinstance(source, Path):
        name, source = str(source), _read(source)
    if source.ndim != 2 or not source.size or source.dtype.kind not in "buif":
        raise InputError(
            f"{name}: expected a 2-D array of numbers, got {source.dtype} of shape {source.shape}"
        )
    return source


def _read(path: Path) -> Array:
    """A file's one image. Colours, which can only be labels, become numbers."""
    try:
        raster, *more = io.read(path).rasters
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if more:
        raise InputError(f"{path}: it holds several images; save each in a file of its own")
    pixels = raster.pixels
    if raster.alpha is not None:
        is_shown = raster.alpha > 0
        if not is_shown.all() and (pixels[is_shown] == pixels[is_shown][:1]).all():
            return raster.alpha  # One ink on a transparent ground.
        pixels = pixels * (is_shown[..., None] if raster.axes.endswith("S") else is_shown)
    if raster.axes != "YXS":
        return pixels
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    return np.dot(pixels, [1 << 32, 1 << 16, 1])


def _strengths(picture: Array, name: str, is_binary: bool) -> Array:
    is_scaled = picture.dtype.kind == "u" and picture.itemsize <= 2 and not is_binary
    strengths = picture / np.iinfo(picture.dtype).max if is_scaled else picture
    if not (strengths.min() >= 0 and strengths.max() <= 1):
        raise InputError(
            f"{name}: a contour map is 8-bit, 16-bit or within [0, 1], "
            f"but this is {picture.dtype} from {picture.min()} to {picture.max()}"
        )
    return strengths


def _look_of(picture: Array) -> str:
    """In a label image most values fill areas; in a contour map only the black background does."""
    if picture.dtype.kind == "f" and (picture != np.rint(picture)).any():
        return "contours"
    is_edge = np.pad(Cracks.between(picture).draw(), ((1, 0), (1, 0)))
    is_inside = ~(is_edge[1:, 1:] | is_edge[:-1, 1:] | is_edge[1:, :-1] | is_edge[:-1, :-1])
    filled = is_inside[picture != 0].mean()
    if filled < 0.2:
        return "contours"
    if filled > 0.5 and 2 * len(np.unique(picture[is_inside])) > len(np.unique(picture)):
        return "labels"
    return "either"
