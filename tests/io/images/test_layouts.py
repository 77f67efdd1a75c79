from pathlib import Path

import pytest
from PIL import Image

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.io.images.image_reader import read_set


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*patterns):
    """Each pattern gives two cats and two dogs; `{n}` counts them."""
    for pattern in patterns:
        for n, pet in enumerate(["cat", "cat", "dog", "dog"]):
            path = Path("set", pattern.format(pet=pet, n=n, digit=n // 2))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("L", (2, 2), 255 * (pet == "dog")).save(path)


def assert_pets(images, under="", classes=("cat", "dog")):
    assert len(images) == 4 and all(under in str(path) for path in images.stored)
    shown = [classes[images.picture(at).getpixel((0, 0)) > 0] for at in range(4)]
    assert list(images.labels) == shown


@pytest.mark.parametrize(
    "pattern",
    [
        *("{pet}.{n}.png", "{pet}_{n}.png", "{pet} ({n}).png", "{pet}{n}.png", "{n}-{pet}.png"),
        *("train/{pet}.{n}.png", "train/train/{pet}.{n}.png", "pets/{pet}.{n}.png"),
    ],
)
def test_classes_are_read_from_file_names(pattern):
    write(pattern)
    assert_pets(read_set("set").train)


@pytest.mark.parametrize("pattern", ["{digit}_10{n}.png", "10{n}_{digit}.png"])
def test_of_two_numbers_the_one_that_repeats_is_the_class(pattern):
    write(pattern)
    assert_pets(read_set("set").train, classes=(0, 1))


@pytest.mark.parametrize(
    "patterns",
    [("IMG_{n}.png", "DSC{n}.png"), ("train_{n}.png", "test_{n}.png"), ("1_{n}.png", "2_{n}.png")],
)
def test_other_file_names_are_no_classes(patterns):
    write(*patterns)
    assert read_set("set").train.labels is None


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("archive/Training Data", "archive/Validation Data"),
        ("trainSet", "testSet"),
        ("train2017", "val2017"),
        ("images", "test"),
    ],
)
@pytest.mark.parametrize("inner", ["/{pet}/{n}.png", "/{pet}.{n}.png"])
def test_the_parts_of_a_split_are_found(train, test, inner):
    write(
        train + inner, test + inner, "seg_pred/seg_pred/{n}.png" if "seg" in train else test + inner
    )
    found = read_set("set")
    assert_pets(found.train, train)
    assert_pets(found.test, test)


@pytest.mark.parametrize("test", ["test/{n}.png", "test1/test1/{n}.png", "test/unknown/{n}.png"])
@pytest.mark.parametrize("train", ["train/{pet}.{n}.png", "{pet}/{n}.png"])
def test_an_unlabelled_test_folder_is_set_aside(train, test):
    write(train, test)
    with pytest.warns(OddsmithWarning, match="not tested on"):
        found = read_set("set")
    assert_pets(found.train)
    assert found.test is None


@pytest.mark.parametrize(
    "folders",
    ["train test", "test val", "a_train a_test extra", "train_a train_b test_a test_b"],
)
def test_the_parts_of_a_split_are_never_classes(folders):
    write(*(f"{folder}/{{n}}.png" for folder in folders.split()))
    with pytest.raises(OddsmithError, match="parts of a split"):
        read_set("set")


@pytest.mark.parametrize("folders", ["bullet_train test_tube", "invalid valid", "set1 set2"])
def test_classes_may_hold_the_words_of_a_split(folders):
    write(*(f"{folder}/{{n}}.png" for folder in folders.split()))
    assert list(read_set("set").train.labels.categories) == folders.split()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label\n", "train/00{n}.png,{pet}"),
        ("id,breed\n", "00{n},{pet}"),
        ("age;Class;File name\n", "{n};{pet};00{n}.png"),
        ("file\tkind\n", "train\\00{n}.png\t{pet}"),
        ("", "train/00{n}.png,{pet}"),
        ("", "train/00{n}.png {pet}"),
    ],
)
@pytest.mark.parametrize("given", ["set", "set/labels.csv"])
def test_a_list_gives_files_their_classes(header, row, given):
    write("train/00{n}.png", "test/00{n}.png")
    rows = [row.format(n=n, pet=pet) for n, pet in enumerate(["cat", "cat", "dog", "dog"])]
    Path("set/labels.csv").write_text(header + "\n".join(rows[::-1]) + "\n")
    Path("set/sample_submission.csv").write_text("id,label\n000,cat\n")
    assert_pets(read_set(given).train, "train")


def test_a_list_may_name_each_images_part():
    write("a/{n}.png", "b/{n}.png")
    rows = [
        f"{folder}/{n}.png,{part},{'dog' if n > 1 else 'cat'}"
        for folder, part in [("a", "Training"), ("b", "val")]
        for n in range(4)
    ]
    Path("set/all.csv").write_text("\n".join(["path,split,kind", *rows, "a/0.png,train,"]))
    with pytest.warns(OddsmithWarning, match="without a 'kind'"):
        found = read_set("set/all.csv")
    assert_pets(found.train, "a")
    assert_pets(found.test, "b")


def test_a_list_overrules_folders_that_only_divide_the_files():
    write("part_{digit}/{n}.png")
    Path("set/metadata.csv").write_text("image_id,dx\n0,cat\n1,cat\n2,dog\n3,dog\n")
    assert_pets(read_set("set").train)


def test_paths_and_labels_may_be_python_lists():
    write("{n}.png")
    paths, labels = [f"set/{n}.png" for n in range(4)], ["cat", "cat", "dog", "dog"]
    assert_pets(read_set((paths, labels)).train)
    assert_pets(read_set(list(zip(paths, labels, strict=True))).train)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,a,b\nx/0.png,1,2\n", "several columns"),
        ("file,label\n0.png,1\n", "could be any of"),
        ("file,label\nz.png,1\n", "names image files"),
        ("label,p0,p1,p2,p3\n1,0,0,0,0\n2,0,,0,0\n", "'p1' has no value"),
        ("label,p0,p1,p2,p3,p4\n1,0,0,0,0,0\n", "no square"),
    ],
)
def test_a_doubtful_table_is_refused(text, message):
    write("x/{n}.png", "y/{n}.png")
    Path("set/list.csv").write_text(text)
    with pytest.raises(OddsmithError, match=message):
        read_set("set/list.csv")
