"""Z pooling for PyTorch, and the paper's networks. This is the only package that imports torch."""

from importlib.util import find_spec

from zcode.errors import MissingExtraError

if find_spec("torch") is None:
    raise MissingExtraError("zcode.nn", "torch")

from zcode.nn.losses import dice_loss
from zcode.nn.networks import Cascade, MultiScaleUNet2d, UNet2d, UNet3d
from zcode.nn.pooling.functional import z_pool1d, z_pool2d, z_pool3d
from zcode.nn.pooling.layers import ZPool1d, ZPool2d, ZPool3d
from zcode.nn.pooling.multiscale import MultiScaleZPool2d, MultiScaleZPool3d
from zcode.nn.pooling.replace import replace_max_pool

__all__ = [
    "Cascade",
    "MultiScaleUNet2d",
    "MultiScaleZPool2d",
    "MultiScaleZPool3d",
    "UNet2d",
    "UNet3d",
    "ZPool1d",
    "ZPool2d",
    "ZPool3d",
    "dice_loss",
    "replace_max_pool",
    "z_pool1d",
    "z_pool2d",
    "z_pool3d",
]
