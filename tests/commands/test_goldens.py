"""The command's pictures, pixel by pixel. To regenerate them: python tests/goldens/regenerate.py"""

from pathlib import Path

import naive
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from zcode.coding.operators import PAPER_OPERATORS

GOLDENS = Path(__file__).parent.parent / "goldens"
each_operator = pytest.mark.parametrize("operator", PAPER_OPERATORS, ids=lambda operator: operator.name)


@each_operator
def test_the_command_draws_the_golden(run, operator):
    run(
        "encode", GOLDENS / "input.png", "-o", "out.png", "--pool", operator.pool, "--reduce", operator.reduce
    )
    golden = np.asarray(Image.open(GOLDENS / f"{operator.name}.png"))
    assert_array_equal(np.asarray(Image.open("out.png")), golden, strict=True)


@each_operator
def test_the_golden_agrees_with_the_oracle(operator):
    grey = np.asarray(Image.open(GOLDENS / "input.png").convert("L"))
    expected = naive.encode(grey, operator.pool, operator.reduce)
    assert_array_equal(Image.open(GOLDENS / f"{operator.name}.png"), expected)
