import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.io.images.folders import file_images
from oddsmith.io.images.image_columns import image_columns, usual_shape
from oddsmith.io.images.sets import Images
from oddsmith.model.pictures import Pictures

RAMP = np.add.outer(np.arange(16) * 10, np.arange(24) * 4).astype(np.uint8)


def pixels_of(paths, shape=(16, 24, 1), threads=1):
    return image_columns(file_images(paths), Pictures(shape), threads)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_colour_mode_gives_the_same_pixels(tmp_path, mode, channels):
    deep = Image.fromarray(RAMP.astype(np.uint16) * 257)
    image = deep if mode == "I;16" else Image.fromarray(RAMP).convert(mode)
    image.save(path := tmp_path / ("a.tif" if mode == "CMYK" else "a.png"))
    X, _ = pixels_of([path], (16, 24, channels))
    assert_array_equal(X[0], RAMP.repeat(channels))


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (24, 16), (0, 0, 0, 0)).save(tmp_path / "a.png")
    Image.new("P", (24, 16), 0).save(tmp_path / "b.png", transparency=0)
    assert (pixels_of(sorted(tmp_path.iterdir()))[0] == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(RAMP, turns)).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert usual_shape(file_images([path])) == (16, 24, 1)
    assert_allclose(pixels_of([path])[0][0].astype(int), RAMP.ravel(), atol=4)  # JPEG is lossy


def test_a_large_photo_shrinks_to_the_same_picture(tmp_path):
    Image.fromarray(RAMP).resize((1200, 800), Image.Resampling.BILINEAR).save(tmp_path / "a.jpg")
    assert_allclose(pixels_of([tmp_path / "a.jpg"])[0][0].astype(int), RAMP.ravel(), atol=4)


def test_the_shape_is_the_median_reduced_and_in_colour_if_any_image_is(tmp_path):
    for at, (mode, size) in enumerate([("L", (40, 30)), ("RGB", (400, 300)), ("L", (900, 900))]):
        Image.new(mode, size, "red").save(tmp_path / f"{at}.png")
    images = file_images(sorted(tmp_path.iterdir()))
    assert usual_shape(images) == (32, 42, 3)
    assert usual_shape(images[:1]) == (30, 40, 1)
    assert usual_shape(images, (5, 7)) == (5, 7, 3)


def test_grey_pictures_in_colour_modes_stay_grey(tmp_path):
    for mode, suffix in [("RGB", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGB", "webp")]:
        Image.fromarray(RAMP).convert(mode).save(tmp_path / f"{mode}.{suffix}")
    (tmp_path / "cut.png").write_bytes((tmp_path / "P.png").read_bytes()[:-30])
    assert usual_shape(file_images(sorted(tmp_path.iterdir()))) == (16, 24, 1)


def test_an_array_of_the_right_shape_is_not_copied():
    images = Images(np.zeros((5, 16, 24, 1), np.uint8))
    X, _ = image_columns(images, Pictures((16, 24, 1)), 1)
    assert X.dtype == np.uint8 and np.shares_memory(X, images.stored)


def with_claimed_size(png, side):
    chunk = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda png: b"", "not an image"),
        (lambda png: b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (lambda png: png[:50], "truncated"),
        (lambda png: with_claimed_size(png, 10_000), "the limit"),
        (lambda png: with_claimed_size(png, 100_000), "the limit"),
    ],
)
def test_an_unreadable_image_is_named_and_left_out(tmp_path, damage, reason):
    Image.fromarray(RAMP).save(good := tmp_path / "good.png")
    (bad := tmp_path / "bad.png").write_bytes(damage(good.read_bytes()))

    with pytest.warns(OddsmithWarning, match=rf"bad\.png \(.*{reason}") as caught:
        X, kept = pixels_of([good, bad, good], threads=2)

    assert (len(caught), kept.tolist()) == (1, [0, 2])
    assert_array_equal(X, [RAMP.ravel()] * 2)
    with pytest.raises(OddsmithError, match=r"No image could be read.*bad\.png"):
        pixels_of([bad])
