"""The accuracy that a pretrained network's features add. It needs timm, and the hub once."""

from collections.abc import Iterator

from benchmarks.harness import Row, installed, timed
from benchmarks.wide_softmax import FASHION
from oddsmith import images

NETWORK = "timm/resnet18.a1_in1k"
N_TRAIN, N_TEST = 2_000, 1_000


def run() -> Iterator[Row]:
    if not (installed("timm") and FASHION.exists()):
        return
    found = images.load(FASHION)
    assert found.test is not None
    train, test = found.train[:N_TRAIN], found.test[:N_TEST]
    pixels = images.fit(train, test=test, threads=2)
    seconds, fit = timed(lambda: images.fit(train, test=test, features=NETWORK, threads=2), 1)
    yield Row(
        f"Features of {NETWORK}, {N_TRAIN:,} Fashion-MNIST images",
        seconds,
        note=f"accuracy on {N_TEST:,} test images {fit.test_accuracy:.1%}, against "
        f"{pixels.test_accuracy:.1%} from pixels",
    )
