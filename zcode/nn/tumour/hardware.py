"""The device, memory layout and precision that run a network fastest."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from zcode.errors import InputError, OptionError


def choose_device(name: str | None) -> torch.device:
    """Return the named device, or else a CUDA GPU if there is one, or else the CPU."""
    if name is None:
        # Never Apple's MPS by default: Z pooling quantises in float64, which it lacks.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.ones(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OptionError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from error
    return torch.device(name)


def place(network: nn.Module, device: torch.device) -> nn.Module:
    layout = torch.channels_last if next(network.parameters()).ndim == 4 else torch.channels_last_3d
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 only where the hardware has it: emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.autocast(
        "cpu", torch.bfloat16, device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    )


@contextmanager
def within_memory(remedy: str) -> Iterator[None]:
    """Turn running out of memory, which is a bare RuntimeError on the CPU, into advice."""
    try:
        yield
    except RuntimeError as error:
        if "out of memory" not in str(error) and "allocate memory" not in str(error):
            raise
        raise InputError(f"the device ran out of memory; {remedy}") from error
