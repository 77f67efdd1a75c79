"""The fit that `images.fit` returns, and that a saved model of images is loaded as."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.fit.storing import storable
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.text.image_summary import class_table

if TYPE_CHECKING:
    from oddsmith.io.images.judging import Judged
    from oddsmith.io.images.sets import Images


class ImageFit(Fit):
    """A `Fit` to images, with its test results. `predict` takes files, folders and arrays."""

    def __init__(
        self, model: Model, rows: Rows | None = None, judged: "Judged | None" = None
    ) -> None:
        assert model.pictures and model.pictures.test
        self._judged, self._scores = judged, model.pictures.test
        super().__init__(model, rows)

    def analysis(self, **options: Unpack[AnalysisOptions]) -> Analysis:
        return replace(super().analysis(**options), test_images=self._judged)

    @property
    def test_accuracy(self) -> float:
        """The share of the test images that get their own class."""
        return self._scores.accuracy

    @property
    def test_images(self) -> "Images":
        """The images that the results come from. A saved model has none."""
        if self._judged is None:
            raise OddsmithError("A saved model holds its test results, but not the images.")
        return self._judged.images

    def per_class(self) -> pd.DataFrame:
        """`class, images, recall, precision, mistaken_for, mistakes`, on the test images."""
        return class_table(self.model)

    def test_confusion(self) -> pd.DataFrame:
        """Counts of test images: a row for each true class, a column for each predicted one."""
        true, predicted = (pd.Index(self.classes, name=name) for name in ("true", "predicted"))
        return pd.DataFrame(self._scores.confusion, true, predicted)

    def __reduce__(self) -> tuple[Any, ...]:
        return ImageFit, (storable(self.trained),)
