"""Give every class the same total weight. Such weights are no frequencies, but sampling weights."""

from dataclasses import replace
from functools import partial

import numpy as np

from oddsmith.design.columns import Numbers
from oddsmith.design.encoding import recode
from oddsmith.design.evaluation import evaluate
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.model.options import Options
from oddsmith.model.response import Classes
from oddsmith.model.responses.interface import Response

_COLUMN = "(class weights)"


def awaits_balance(options: Options) -> bool:
    """A refit keeps the weights that the first fit made."""
    return bool(options.class_weight) and not options.weights


def balanced(table: Table, counted: Response, options: Options) -> tuple[Table, Options]:
    """The table with a column of weights, from the classes as they were counted."""
    weighted = table.changed(partial(_with_weights, counted.schema, counted.classes))
    return weighted, replace(options, weights=_COLUMN, weight_kind="sampling")


def _with_weights(schema: Schema, classes: Classes, frame: Frame) -> Frame:
    """A row of no known class is left out of the fit in any case."""
    labels = evaluate(schema.formula.response, frame, schema.transforms).as_labels
    by_class = np.append(np.mean(classes.totals) / np.array(classes.totals), 1.0)
    weights = by_class[recode(labels, classes.labels, frame, None)]
    return frame.with_columns({_COLUMN: Numbers(weights)})
