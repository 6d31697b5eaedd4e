"""The paper's segmentation loss."""

import torch
from torch import Tensor

from zcode.errors import InputError


def dice_loss(prediction: Tensor, target: Tensor) -> Tensor:
    """Return ``1 - 2 Σ P·T / (Σ P + Σ T + 1)``, summed over the batch for each region, then averaged.

    Parameters
    ----------
    prediction : Tensor
        Probabilities, not logits, of shape ``(batch, regions, ...)``.
    target : Tensor
        Masks of the same shape, of any dtype.

    Examples
    --------
    >>> round(float(dice_loss(torch.ones(1, 1, 2), torch.tensor([[[1, 0]]]))), 2)
    0.5
    """
    if prediction.shape != target.shape or prediction.ndim < 2:
        raise InputError(
            "dice_loss needs two tensors of one shape, (batch, regions, ...); "
            f"got {tuple(prediction.shape)} and {tuple(target.shape)}"
        )
    # A float16 sum overflows on one 256×256 mask.
    dtype = torch.promote_types(prediction.dtype, torch.float32)
    prediction, target = prediction.to(dtype), target.to(dtype)
    axes = [0, *range(2, prediction.ndim)]
    return 1 - (2 * (prediction * target).sum(axes) / ((prediction + target).sum(axes) + 1)).mean()
