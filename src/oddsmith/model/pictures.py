"""How a model of images turns an image into its columns, and how it did on test images."""

import re
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError

Shape = tuple[int, int, int]  # height, width, channels

LOCAL_PREFIX = "local-dir:"
MOST_PIXEL_COLUMNS = 50_000

_Z = NormalDist().inv_cdf(0.975)
_HUB_NAME = re.compile(r"(?!.*(\.\.|--))\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


@dataclass(frozen=True)
class Network:
    """A pretrained network whose features are the columns."""

    name: str  # "owner/model" on the Hugging Face hub, or "local-dir:" and a folder
    sha256: str | None = None  # of its weights, once they have been seen

    def __post_init__(self) -> None:
        if not self.name.startswith(LOCAL_PREFIX) and not _HUB_NAME.fullmatch(self.name):
            raise OddsmithError(
                f"{self.name[:200]!r} is neither a folder nor the name of a network on the hub. "
                "Give a name such as timm/resnet18.a1_in1k."
            )


@dataclass(frozen=True)
class Scores:
    """Results on images that took no part in the fit."""

    confusion: tuple[tuple[int, ...], ...]  # counts by true class, then by predicted class
    log_loss: float
    is_held_out: bool = False  # from the training set, for want of a test set

    @property
    def n(self) -> int:
        return int(np.sum(self.confusion))

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.n)

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays honest for few images and near 100%."""
        share, weight = self.accuracy, _Z**2 / self.n
        reach = (weight * (share * (1 - share) + weight / 4)) ** 0.5
        low, high = ((share + weight / 2 + sign * reach) / (1 + weight) for sign in (-1, 1))
        return max(0.0, low), min(1.0, high)


@dataclass(frozen=True)
class PixelScale:
    """The values that stand for black and white in pictures that are not 8-bit."""

    black: float
    white: float
    is_whole: bool  # whether the training pixels were all whole numbers

    def __post_init__(self) -> None:
        if not -np.inf < self.black < self.white < np.inf:
            raise OddsmithError(f"Pixels cannot run from {self.black:g} to {self.white:g}.")


@dataclass(frozen=True)
class Pictures:
    """Without a network, the columns are an image of `shape`, flattened row by row."""

    shape: Shape
    network: Network | None = None
    names: tuple[str, ...] = ()  # what the classes 0, 1, 2... stand for, if that is known
    test: Scores | None = None
    scale: PixelScale | None = None
    renamed: tuple[tuple[str, str], ...] = ()  # each label in the data, and the name it was given

    def __post_init__(self) -> None:
        height, width, channels = self.shape
        is_shape = min(height, width) >= 1 and channels in (1, 3)
        if not is_shape or height * width * channels > MOST_PIXEL_COLUMNS:
            raise OddsmithError(
                f"Images cannot be fitted at {height:,} × {width:,} × {channels:,}: they need 1 or "
                f"3 channels and from 1 to {MOST_PIXEL_COLUMNS:,} values. Choose another size."
            )

    @property
    def aliases(self) -> dict[str, str]:
        """Other labels that images may come with, and the class that each means, as text."""
        return {name: str(at) for at, name in enumerate(self.names)} | dict(self.renamed)

    def title(self, label: Level) -> str:
        """A class as a reader knows it."""
        is_named = isinstance(label, int) and 0 <= label < len(self.names)
        return f"{label} {self.names[int(label)]}" if is_named else str(label)
