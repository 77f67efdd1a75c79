import gzip
import io
import os
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.io.images import image_limits
from oddsmith.io.images.image_reader import read_new_images, read_set, read_test_images
from oddsmith.io.images.pixel_scale import eight_bit
from tests.io.images.samples import cifar_bytes, idx_bytes, striped, write_folders, write_idx

FASHION = Path("/usr/share/datasets/fashion-mnist")
CIFAR_NAMES = "airplane automobile bird cat deer dog frog horse ship truck"
PIXELS, LABELS = striped(12, (6, 9))
COLOUR, COLOUR_LABELS = striped(20, (32, 32, 3), 10)


def assert_holds(images, pixels, labels):
    stored = eight_bit(images.stored, images.fitted_scale())
    assert_array_equal(stored, pixels if pixels.ndim == 4 else pixels[..., None])
    assert list(images.labels) == list(labels)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_pairs_are_found_inside_wrapping_folders(tmp_path, suffix):
    write_idx(tmp_path / "MNIST/raw", "train", PIXELS[:8], LABELS[:8], suffix)
    write_idx(tmp_path / "MNIST/raw", "t10k", PIXELS[8:], LABELS[8:], suffix)
    (tmp_path / "MNIST/raw/._train-images-idx3-ubyte").write_bytes(b"junk")

    found = read_set(tmp_path)

    assert_holds(found.train, PIXELS[:8], LABELS[:8])
    assert_holds(found.test, PIXELS[8:], LABELS[8:])
    assert found.names == ()


def test_idx_content_decides_whether_it_is_gzipped(tmp_path):
    (tmp_path / "train-images.idx3-ubyte.gz").write_bytes(idx_bytes(PIXELS))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(gzip.compress(idx_bytes(LABELS)))
    assert_holds(read_set(tmp_path).train, PIXELS, LABELS)


def test_several_idx_sets_must_be_told_apart(tmp_path):
    for prefix in ("digits-train", "letters-train"):
        write_idx(tmp_path, prefix, PIXELS, LABELS)
    with pytest.raises(OddsmithError, match="several image sets"):
        read_set(tmp_path)
    assert_holds(read_set(tmp_path / "digits-train-images-idx3-ubyte").train, PIXELS, LABELS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx_bytes(PIXELS)[:-5], "only 643"),
        (idx_bytes(PIXELS) + b"x", "has more"),
        (gzip.compress(idx_bytes(PIXELS))[:-30], "cut short"),
        (idx_bytes(PIXELS)[:9], "cut short"),
        (b"<html>Not found</html>", "not an IDX file"),
        (b"", "not an IDX file"),
        (struct.pack(">4I", 0x803, 2**32 - 1, 2**16, 2**16), "the limit is 4 GB"),
        (struct.pack(">4I", 0x803, 4_000_000, 28, 28), "only 0"),
        (struct.pack(">4I", 0x803, 0, 28, 28), "no images"),
        (idx_bytes(PIXELS[:5]), "5 images, but labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_idx_file_is_named(tmp_path, content, message):
    write_idx(tmp_path, "train", PIXELS, LABELS)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    with pytest.raises(OddsmithError, match=f"train-images.*{message}"):
        read_set(tmp_path)


@pytest.mark.skipif(not FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist_is_read_whole_and_recognised():
    found = read_set(FASHION)
    assert found.train.stored.shape == (60_000, 28, 28, 1)
    assert found.test.labels.value_counts().tolist() == [1_000] * 10
    assert found.names[found.test.labels[0]] == "Ankle boot"


@pytest.fixture
def cifar(tmp_path):
    folder = tmp_path / "cifar-10-batches-bin"
    folder.mkdir()
    for name, at in [("data_batch_1", 0), ("data_batch_2", 5), ("test_batch", 10)]:
        rows = slice(at, at + 5 + 5 * (at == 10))
        (folder / f"{name}.bin").write_bytes(cifar_bytes(COLOUR[rows], COLOUR_LABELS[rows]))
    (folder / "batches.meta.txt").write_text(CIFAR_NAMES.replace(" ", "\n") + "\n\n")
    (folder / "readme.html").write_text("<html>")
    return folder


def archived(folder):
    with tarfile.open(folder.parent / "set.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    return folder.parent / "set.tar.gz"


@pytest.mark.parametrize("locate", [lambda folder: folder, lambda folder: folder.parent, archived])
def test_cifar_planes_become_colour_pixels_with_named_classes(cifar, locate):
    found = read_set(locate(cifar))
    assert_holds(found.train, COLOUR[:10], CIFAR_NAMES.split())
    assert_holds(found.test, COLOUR[10:], CIFAR_NAMES.split())


def test_cifar_without_names_has_numbers(cifar):
    (cifar / "batches.meta.txt").unlink()
    assert_holds(read_test_images(cifar / "test_batch.bin"), COLOUR[10:], range(10))


@pytest.mark.parametrize("content", [b"", b"\0" * 3_000, b"\x0a" * 3_073], ids=len)
def test_a_damaged_cifar_batch_is_named(cifar, content):
    (cifar / "data_batch_2.bin").write_bytes(content)
    with pytest.raises(OddsmithError, match=r"data_batch_2\.bin is not a CIFAR-10 batch"):
        read_set(cifar)


def test_a_cut_or_oversized_archive_is_refused(cifar, monkeypatch):
    path = archived(cifar)
    with monkeypatch.context() as patch, pytest.raises(OddsmithError, match="the limit is"):
        patch.setattr(image_limits, "ARRAY_BYTES", 20_000)
        read_set(path)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(OddsmithError, match="cut short"):
        read_set(path)


def python_2_batch(pixels, labels):
    """As the published batches are: written by Python 2, whose text is bytes."""
    content = pixels.tobytes()
    return b"".join(
        [
            b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n",
            b"K\x00\x85U\x01b\x87R(K\x01" + struct.pack("<cBcH", b"K", len(pixels), b"M", 3072),
            b"\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN",
            b"J\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb\x89T",
            struct.pack("<I", len(content)) + content + b"tbU\x06labels](",
            b"".join(b"K" + bytes([label]) for label in labels) + b"eu.",
        ]
    )


@pytest.mark.parametrize("protocol", ["Python 2", 2, 4, 5])
@pytest.mark.parametrize("locate", [lambda folder: folder.parent, archived])
def test_cifars_python_batches_give_the_same_images(tmp_path, locate, protocol):
    (folder := tmp_path / "cifar-10-batches-py").mkdir()
    planes = COLOUR.transpose(0, 3, 1, 2).reshape(20, -1)
    for name, rows in [("data_batch_1", slice(10)), ("test_batch", slice(10, 20))]:
        if protocol == "Python 2":
            content = python_2_batch(planes[rows], COLOUR_LABELS[rows])
        else:
            content = pickle.dumps(
                {b"data": planes[rows], b"labels": [*COLOUR_LABELS[rows]]}, protocol
            )
        (folder / name).write_bytes(content)
    (folder / "batches.meta").write_bytes(
        pickle.dumps({b"label_names": CIFAR_NAMES.encode().split()})
    )
    found = read_set(locate(folder))
    assert_holds(found.train, COLOUR[:10], CIFAR_NAMES.split())
    assert_holds(found.test, COLOUR[10:], CIFAR_NAMES.split())


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"data": MakesAFolder()}), "mkdir.*could run code"),
        (pickle.dumps({"data": np.array([1, "a"], object)}), "other than numbers"),
        (pickle.dumps({"data": COLOUR})[:-20], "not loaded"),
        (b"}r\xff\xff\xff\x7f.", "damaged"),
        (pickle.dumps({"data": COLOUR, "labels": [0] * 20}), "not a CIFAR-10 batch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pickle_of_anything_else_is_refused(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    Path("data_batch_1").write_bytes(content)
    with pytest.raises(OddsmithError, match=message):
        read_set(tmp_path)
    assert not Path("made").exists()


@pytest.mark.parametrize(
    "keys",
    [
        "x_train y_train x_test y_test",
        "X_train Y_train X_val Y_val",
        "train_images train_labels test_images test_labels",
        "trainX trainY testX testY",
    ],
)
def test_npz_parts_are_found_by_their_usual_names(tmp_path, keys):
    arrays = PIXELS[:8], LABELS[:8], PIXELS[8:], LABELS[8:]
    np.savez_compressed(tmp_path / "set.npz", **dict(zip(keys.split(), arrays, strict=True)))
    found = read_set(tmp_path / "set.npz")
    assert_holds(found.train, PIXELS[:8], LABELS[:8])
    assert_holds(found.test, PIXELS[8:], LABELS[8:])


@pytest.mark.parametrize(
    ("pixels", "labels"),
    [
        (COLOUR / 255, COLOUR_LABELS.astype(float)),
        (COLOUR.astype(np.float32), COLOUR_LABELS[:, None]),
        (COLOUR.astype(np.uint16) * 257, np.eye(10)[COLOUR_LABELS]),
        (COLOUR.transpose(0, 3, 1, 2).astype(int), COLOUR_LABELS),
    ],
)
def test_npz_layouts_and_scales_give_the_same_images(tmp_path, pixels, labels):
    np.savez(tmp_path / "set.npz", pixels, labels)
    assert_holds(read_set(tmp_path / "set.npz").train, COLOUR, COLOUR_LABELS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": PIXELS, "labels": LABELS.astype(object)}, "'labels'.*pickled"),
        ({"images": PIXELS - 128.0, "labels": LABELS}, "Undo any normalisation"),
        ({"images": PIXELS * np.nan, "labels": LABELS}, "nan"),
        ({"images": PIXELS, "labels": LABELS / 2}, "image 1 the label 0.5"),
        ({"images": PIXELS.reshape(12, -1), "labels": LABELS}, "Reshape it"),
        ({"a": PIXELS, "b": LABELS}, "holds 'a', 'b'"),
    ],
)
def test_a_bad_npz_says_what_is_wrong(tmp_path, arrays, message):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(OddsmithError, match=message):
        read_set(tmp_path / "set.npz")


@pytest.mark.parametrize(("n", "message"), [(10**12, "the limit is"), (10**6, "not a sound")])
def test_an_npz_header_that_lies_is_refused(tmp_path, n, message):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (n, 28, 28)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "set.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with pytest.raises(OddsmithError, match=message):
        read_set(tmp_path / "set.npz")


def test_class_folders_ignore_clutter_and_circular_links(tmp_path):
    write_folders(tmp_path, PIXELS, LABELS)
    for stray in (".DS_Store", "ant/._000.png", "ant/Thumbs.db", "__MACOSX/a.png", "notes/a.txt"):
        (tmp_path / stray).parent.mkdir(exist_ok=True)
        (tmp_path / stray).write_bytes(b"junk")
    (tmp_path / "bee/again").symlink_to(tmp_path / "bee")
    (tmp_path / "cat/kittens").mkdir()
    (tmp_path / "cat/002.png").rename(tmp_path / "cat/kittens/002.PNG")

    assert list(read_set(tmp_path).train.labels) == ["ant"] * 4 + ["bee"] * 4 + ["cat"] * 4


@pytest.mark.parametrize("stray", ["ant/photo.HEIC", "loose.png"])
def test_images_that_are_left_out_are_named(tmp_path, stray):
    (write_folders(tmp_path, PIXELS, LABELS) / stray).touch()
    with pytest.warns(OddsmithWarning, match=Path(stray).name):
        assert len(read_set(tmp_path).train) == 12


def test_train_and_test_folders_are_parts_and_numbers_sort_as_numbers(tmp_path):
    write_folders(tmp_path / "train", PIXELS, LABELS, ["2", "10", "1"])
    write_folders(tmp_path / "val", PIXELS[:3], LABELS[:3], ["2", "10", "1"])
    write_folders(tmp_path, PIXELS[:1], [0], ["test"])
    with pytest.warns(OddsmithWarning, match="not labelled"):
        found = read_set(tmp_path)
    assert (list(found.train.labels.categories), len(found.test)) == ([1, 2, 10], 3)


def test_a_folder_of_trains_is_a_class(tmp_path):
    found = read_set(write_folders(tmp_path, PIXELS, LABELS, ["bus", "car", "train"]))
    assert (list(found.train.labels.categories), found.test) == (["bus", "car", "train"], None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("set.pkl", "pickle"),
        ("set.zip", "Unpack it"),
        ("set.npz", "not a sound"),
        ("", "no images"),
    ],
)
def test_other_files_are_refused(tmp_path, name, message):
    (tmp_path / (name or "notes.txt")).write_text("junk")
    with pytest.raises(OddsmithError, match=message):
        read_set(tmp_path / name)


def test_a_misspelt_set_gets_a_suggestion():
    with pytest.raises(OddsmithError, match="Did you mean 'fashion-mnist'"):
        read_set("fashon-mnist")


@pytest.mark.parametrize(
    ("array", "n"),
    [(PIXELS, 12), (PIXELS[0], 1), (PIXELS[0].ravel(), 1), (PIXELS.reshape(12, -1) / 255, 12)],
)
def test_new_arrays_may_be_one_image_or_flattened(array, n):
    stored = read_new_images(array, (6, 9, 1)).stored
    assert_array_equal(eight_bit(stored, None)[..., 0], PIXELS[:n])
