"""The paper's segmentation networks. Each returns one logit a region, on its input's grid."""

from zcode.nn.networks.cascade import Cascade
from zcode.nn.networks.unet import MultiScaleUNet2d, UNet2d, UNet3d

__all__ = ["Cascade", "MultiScaleUNet2d", "UNet2d", "UNet3d"]
