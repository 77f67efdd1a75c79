"""Download a well-known image set once, into a cache, and check it against its checksums."""

import os
from dataclasses import dataclass
from pathlib import Path

from oddsmith.engine.progress import report_progress
from oddsmith.errors import OddsmithError

CACHE_VARIABLE = "ODDSMITH_CACHE"
MIRROR_VARIABLE = "ODDSMITH_MIRROR"


@dataclass(frozen=True)
class Published:
    address: str
    sha256: dict[str, str]  # by file name


# The addresses and checksums are those that TensorFlow Datasets records.
PUBLISHED = {
    "mnist": Published(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "fashion-mnist": Published(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
    ),
    "cifar10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
}


def published_name(text: str) -> str | None:
    """Accept the spellings in use, such as CIFAR-10 and fashion_mnist."""
    spellings = {name.replace("-", ""): name for name in PUBLISHED}
    return spellings.get(text.lower().replace("-", "").replace("_", ""))


def download(name: str) -> Path:
    """Return the set's folder in the cache, or its archive if that is all it has."""
    import pooch

    source = PUBLISHED[name]
    folder = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("oddsmith")).expanduser() / name
    mirror = os.environ.get(MIRROR_VARIABLE)
    address = f"{mirror.rstrip('/')}/{name}/" if mirror else source.address
    remedy = (
        f"Try again, or fetch {', '.join(source.sha256)} from {address} some other way, put "
        f"them in {folder} or any folder, and give that folder's path."
    )
    logger = pooch.get_logger()
    was_disabled, logger.disabled = logger.disabled, True
    try:
        for file, checksum in source.sha256.items():
            downloader = pooch.HTTPDownloader(progressbar=_Progress(file), timeout=30)
            pooch.retrieve(
                address + file, f"sha256:{checksum}", file, folder, downloader=downloader
            )
    except PermissionError:
        raise OddsmithError(
            f"Cannot write to the cache {folder}. Set {CACHE_VARIABLE} to another folder."
        ) from None
    except OSError as error:
        reason = error.strerror or type(error).__name__
        raise OddsmithError(
            f"Could not download {name} ({reason}). Are you offline? {remedy}"
        ) from error
    except ValueError as error:
        raise OddsmithError(
            f"The download of {file} does not match its published checksum, so it was discarded. "
            + remedy
        ) from error
    finally:
        logger.disabled = was_disabled
    return folder if len(source.sha256) > 1 else folder / file


@dataclass
class _Progress:
    """The part of tqdm's interface that pooch uses."""

    file: str
    total: int = 0
    done: int = 0

    def update(self, n_bytes: int) -> None:
        self.done += n_bytes
        share = min(self.done / self.total, 1) if self.total else None
        report_progress(f"Downloading {self.file}", share)

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        pass
