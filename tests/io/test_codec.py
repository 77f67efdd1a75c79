import json
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.codec import decode, encode


@dataclass(frozen=True)
class Sample:
    levels: tuple[bool | int | float | str, ...]
    pair: tuple[int, int] = (0, 0)
    how: float | Literal["cv"] = "cv"


def round_trip(value, annotation):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)), annotation, "it")


def test_scalars_keep_their_types():
    sample = Sample((True, 1, 1.0, "1", "inf", float("inf"), -0.0, 5e-324, "\ud800"))
    assert repr(round_trip(sample, Sample)) == repr(sample)


@pytest.mark.parametrize("shape", [(0, 3), (3, 2), (200, 150)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "bool"])
def test_arrays_keep_their_bits_and_layout(shape, order, dtype):
    array = np.array(np.random.default_rng(0).normal(size=shape), dtype, order=order)
    if array.size and array.dtype.kind == "f":
        array[0, :2] = np.nan, -np.inf
    back = round_trip(array, np.ndarray)
    np.testing.assert_array_equal(back, array, strict=True)
    assert back.flags.f_contiguous == array.flags.f_contiguous


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "lacks the field 'levels'"),
        ({"levels": [], "extra": 1}, "unknown field 'extra'"),
        ({"levels": [None]}, r"it.levels\[0\] has a value of the wrong kind"),
        ({"levels": [], "pair": [1]}, "1 items instead of 2"),
        ({"levels": [], "pair": [1, True]}, "wrong kind"),
        ({"levels": [], "how": "other"}, "wrong kind"),
        ({"levels": [], "type": "Other"}, "wrong kind"),
    ],
)
def test_values_must_match_their_annotations(fields, message):
    with pytest.raises(OddsmithError, match=message):
        decode({"type": "Sample"} | fields, Sample, "it")


@pytest.mark.parametrize(
    "change",
    [{"dtype": "object"}, {"shape": [10**6, 10**6]}, {"shape": [-1]}, {"values": "not base64"}],
)
def test_an_array_is_never_larger_than_its_values(change):
    with pytest.raises(OddsmithError):
        decode(encode(np.zeros(4)) | change, np.ndarray, "it")
