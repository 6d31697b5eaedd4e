"""Z pooling as functions, and the choice of back end."""

import torch
from torch import Tensor

from zcode.nn.pooling import cpu, tensors
from zcode.nn.pooling.settings import Settings, Sizes


def z_pool(input: Tensor, settings: Settings) -> Tensor:
    settings.check(input)
    if input.dim() == len(settings.axes) + 1:
        return z_pool(input.contiguous().unsqueeze(0), settings).squeeze(0)
    channels_last = _is_channels_last(input)
    if _kernel_serves(input, settings):
        return cpu.z_pool(input, settings, channels_last)
    output = tensors.z_pool(input, settings, settings.rule())
    return output.contiguous(memory_format=cpu.memory_format(input.dim(), channels_last))


def _kernel_serves(input: Tensor, settings: Settings) -> bool:
    # An exported model must run where zcode is not installed.
    exporting = torch.compiler.is_exporting() or torch.jit.is_tracing()
    return input.device.type == "cpu" and not exporting and settings.gradient == "center"


def _is_channels_last(input: Tensor) -> bool:
    """True for slices of such a tensor too."""
    if input.dim() < 4 or input.stride(1) != 1:
        return False
    return bool(input.stride(2) >= input.stride(-2) >= input.stride(-1) > 1)


def z_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    pool: str = "inter",
    reduce: str = "max-max",
    empty: str | None = None,
    levels: int = 256,
    value_range: tuple[float, float] | None = None,
    gradient: str = "center",
) -> Tensor:
    """`z_pool2d` for input of shape ``(N, C, L)`` or ``(C, L)``."""
    window = kernel_size, stride, padding, dilation, ceil_mode
    return z_pool(input, Settings.parse(1, *window, pool, reduce, empty, levels, value_range, gradient))


def z_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    pool: str = "inter",
    reduce: str = "max-max",
    empty: str | None = None,
    levels: int = 256,
    value_range: tuple[float, float] | None = None,
    gradient: str = "center",
) -> Tensor:
    """Replace each window by its Z code, in the input's units.

    Parameters
    ----------
    input : Tensor
        Floats of shape ``(N, C, H, W)`` or ``(C, H, W)``, on any device.
    kernel_size, stride, padding, dilation, ceil_mode
        As in `torch.nn.MaxPool2d`. A window's centre is its element ``kernel_size // 2``, or the nearest
        one inside the input. Padding is ignored, never coded.
    pool, reduce, empty
        The operator, as in `zcode.encode`.
    levels : int
        How many levels the activations are quantised to.
    value_range : (float, float), optional
        The values of the first and last level. By default the finite minimum and maximum of each channel
        of each sample.
    gradient : {"center", "shared"}
        Pass each output's gradient to its centre, or half to the centre and half to the neighbour whose
        score decided the code.

    Returns
    -------
    Tensor
        In the input's dtype, with max pooling's shape. NaN where the window holds one.

    Examples
    --------
    183 = 144 + 34 + 5 shares only 34 and 5 with 142:

    >>> patch = torch.tensor([[[210.0, 106, 231], [188, 183, 233], [209, 142, 79]]])
    >>> z_pool2d(patch, 3, reduce="max-min", value_range=(0, 255))
    tensor([[[34.]]])
    """
    window = kernel_size, stride, padding, dilation, ceil_mode
    return z_pool(input, Settings.parse(2, *window, pool, reduce, empty, levels, value_range, gradient))


def z_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    pool: str = "inter",
    reduce: str = "max-max",
    empty: str | None = None,
    levels: int = 256,
    value_range: tuple[float, float] | None = None,
    gradient: str = "center",
) -> Tensor:
    """`z_pool2d` for input of shape ``(N, C, D, H, W)`` or ``(C, D, H, W)``."""
    window = kernel_size, stride, padding, dilation, ceil_mode
    return z_pool(input, Settings.parse(3, *window, pool, reduce, empty, levels, value_range, gradient))
