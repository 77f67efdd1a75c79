"""Small image sets, written in each true format."""

import gzip
import struct

import numpy as np
from PIL import Image


def striped(n, shape=(8, 8), n_classes=3, seed=0):
    """Noisy images in which the class is the band of rows that is bright."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % n_classes
    pixels = rng.integers(0, 120, (n, *shape), dtype=np.uint8)
    bands = np.arange(shape[0]) * n_classes // shape[0]
    pixels[labels[:, None] == bands] += 100
    return pixels, labels


def idx_bytes(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, prefix, pixels, labels, suffix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in [("images-idx3", pixels), ("labels-idx1", labels)]:
        content = idx_bytes(array)
        path = folder / f"{prefix}-{name}-ubyte{suffix}"
        path.write_bytes(gzip.compress(content) if suffix else content)


def cifar_bytes(pixels, labels):
    return b"".join(
        bytes([label]) + b"".join(image[..., plane].tobytes() for plane in range(3))
        for image, label in zip(pixels, labels, strict=True)
    )


def write_folders(root, pixels, labels, names=("ant", "bee", "cat")):
    for at, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{at:03}.png")
    return root
