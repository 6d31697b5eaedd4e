"""Redraw the golden images with the command line. The tests then check them against the oracle."""

import subprocess
import sys
from pathlib import Path

from zcode.coding.operators import PAPER_OPERATORS

here = Path(__file__).parent
for operator in PAPER_OPERATORS:
    options = ["--pool", operator.pool, "--reduce", operator.reduce, "--force"]
    paths = [here / "input.png", "-o", here / f"{operator.name}.png"]
    subprocess.run([sys.executable, "-m", "zcode", "encode", *paths, *options], check=True)
