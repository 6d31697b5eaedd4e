"""What the training script and the report share: the data and the stand-in for the Z cues."""

import platform
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from zcode.evaluation import evaluate
from zcode.evaluation.sources import Human, Kind, Reading, read_humans
from zcode.segmentation.cues import Planes, z_contrast


class Example(NamedTuple):
    name: str
    image: np.ndarray
    humans: list[Human]


def load_split(bsds: Path, split: str) -> list[Example]:
    examples = []
    for path in sorted((bsds / "images" / split).glob("*.jpg")):
        truth = bsds / "groundTruth" / split / f"{path.stem}.mat"
        humans = read_humans(path.stem, [truth], Reading("labels", False))
        examples.append(Example(path.stem, np.asarray(Image.open(path)), humans))
    if not examples:
        raise SystemExit(f"{bsds}: found no images/{split}/*.jpg; give the BSDS500 data folder")
    return examples


def score(maps: dict[str, np.ndarray], bsds: Path, split: str, kind: Kind = "contours") -> dict:
    truth = {name: bsds / "groundTruth" / split / f"{name}.mat" for name in maps}
    return evaluate(maps, truth, prediction_kind=kind, threads=1)


def gradient_contrast(lab: Planes) -> Planes:
    """The logarithm of the gradient's magnitude, on about the scale of `z_contrast`."""
    down, across = np.gradient(lab, axis=(1, 2))
    return np.log1p(6 * np.sqrt(down**2 + across**2))


CONTRASTS = {"z": z_contrast, "gradient": gradient_contrast}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return named[1] if named else f"{platform.machine()} processor"
