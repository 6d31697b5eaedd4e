"""Labelled pictures, seeded splits and Markdown tables."""

from pathlib import Path

import numpy as np
from PIL import Image


def read_classes(folder):
    """The PNG pictures in each subfolder, and the number of each one's subfolder."""
    paths = sorted(Path(folder).glob("*/*.png"))
    if not paths:
        raise SystemExit(f"{folder} has no subfolders of PNG pictures")
    images = [np.asarray(Image.open(path).convert("L")) for path in paths]
    return images, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


def split(labels, per_class, seed):
    """True for `per_class` random training pictures of each class."""
    rng = np.random.default_rng(seed)
    training = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        training[rng.permutation(np.flatnonzero(labels == label))[:per_class]] = True
    return training


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
