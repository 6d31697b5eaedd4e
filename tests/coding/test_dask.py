import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import zcode
from zcode.coding.operators import MODES

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

RAMP = np.random.default_rng(0).integers(0, 40, (13, 17)) + np.arange(17) * 4


def refuse(*args, **kwargs):
    raise AssertionError("computed too early")


@settings(max_examples=80)
@given(
    image=st.sampled_from([RAMP.astype("u1"), (RAMP - 50).astype("i2"), RAMP / 7, RAMP]),
    chunks=st.tuples(st.integers(2, 14), st.integers(3, 18)),
    window=st.tuples(*[st.sampled_from([1, 2, 3, 4, 7, 12, 40])] * 2),
    mode=st.sampled_from(MODES),
    reduce=st.sampled_from(["max-min", "sum-sum"]),
)
def test_lazy_and_seamless(image, chunks, window, mode, reduce):
    options = {"window": window, "mode": mode, "reduce": reduce, "cval": 9}
    with dask.config.set(scheduler=refuse):
        codes = zcode.encode(da.from_array(image, chunks), **options)
    expected = zcode.encode(image, **options)
    assert isinstance(codes, da.Array) and codes.dtype == expected.dtype
    assert_array_equal(codes.compute(scheduler="sync"), expected, strict=True)


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (np.dstack([RAMP, RAMP * 0.5, -RAMP]), {"channel_axis": -1, "window": zcode.footprint("disk", 5)}),
        (np.where(RAMP < 60, np.nan, RAMP), {"levels": 1000}),
        (RAMP.astype("u1"), {"offset": 1024}),
        (RAMP.astype("u1"), {"offset": 10}),
        (RAMP.astype("i2") - 50, {"mode": "constant", "cval": -20}),
        (np.zeros((0, 5), "f4"), {}),
    ],
)
def test_scales_span_all_chunks(image, options):
    codes = zcode.encode(da.from_array(image, 4), reduce="max-min", **options)
    expected = zcode.encode(image, reduce="max-min", **options)
    assert codes.dtype == expected.dtype
    assert_array_equal(codes.compute(), expected, strict=True)
