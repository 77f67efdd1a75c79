"""How a model of images turns an image into its columns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pictures:
    shape: tuple[int, int, int]  # height, width, channels
    features: str | None = None  # a pretrained network's name; pixels / 255 if absent
