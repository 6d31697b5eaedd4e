"""The BSDS500 benchmark for contours and regions."""

from zcode.evaluation.benchmark import evaluate

__all__ = ["evaluate"]
