from pathlib import Path

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def save(run):
    """Write a small picture, different each time, in the test's folder."""
    rng = np.random.default_rng(0)

    def save(name, shape=(12, 14), kind=None):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, shape, np.uint8)
        Image.fromarray(pixels).save(name, kind)
        return pixels

    return save


@pytest.fixture
def files():
    """Every file under a folder, hidden ones too, with its content."""
    return lambda folder=".": {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in Path(folder).rglob("*")
        if path.is_file()
    }
