import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def test_a_row_and_records_are_matched_by_name(small):
    fit = om.linear("x ~ y + w", small)
    expected = fit.predict(small)
    pd.testing.assert_series_equal(fit.predict(small.iloc[3]), expected[[3]])
    assert_allclose(fit.predict(small.loc[3, ["w", "y"]]), expected[3])
    assert_allclose(fit.predict(small.to_dict("records")), expected)


def test_a_column_with_an_index_of_text_is_not_a_row(small):
    fit = om.linear("x ~ w", small)
    assert_allclose(fit.predict(small.w.set_axis(list("abcdefgh"))), fit.predict())


def test_no_option_is_ignored_on_the_training_rows(small):
    fit = om.logistic("y ~ x", small, offset="z")
    with pytest.raises(om.OddsmithError, match="offset describes new rows"):
        fit.predict_proba(offset=small.w)
    with pytest.raises(om.OddsmithError, match="unseen"):
        fit.predict(unseen="skip")
