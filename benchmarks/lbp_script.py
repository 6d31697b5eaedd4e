"""The peer of the command line: Pillow and scikit-image's LBP, on a file or on a folder with all cores."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.feature import local_binary_pattern


def code(source, target):
    grey = np.asarray(Image.open(source).convert("L"))
    Image.fromarray(local_binary_pattern(grey, 8, 1).astype(np.uint8)).save(target)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    if source.is_dir():
        target.mkdir()
        sources = sorted(source.glob("*.jpg"))
        with ProcessPoolExecutor() as pool:
            list(pool.map(code, sources, [target / f"{path.stem}.png" for path in sources], chunksize=4))
    else:
        code(source, target)
