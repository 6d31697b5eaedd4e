"""Contours and regions from Z cues."""

from zcode.segmentation.methods import contours, segment

__all__ = ["contours", "segment"]
