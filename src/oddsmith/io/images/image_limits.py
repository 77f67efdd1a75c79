"""Limits on images. A file that claims more is refused before anything is unpacked."""

from pathlib import Path

from oddsmith.errors import OddsmithError

IMAGE_PIXELS = 80_000_000  # of one file; just under the size at which Pillow suspects a bomb
ARRAY_BYTES = 4 * 10**9  # of one array of images, unpacked


def require_within_limit(n_bytes: int, what: str | Path) -> None:
    if n_bytes > ARRAY_BYTES:
        raise OddsmithError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB; the limit is {ARRAY_BYTES / 1e9:g} GB. "
            "If that size is right, use fewer or smaller images."
        )
