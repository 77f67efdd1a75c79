"""Cases and controls in matched sets, for the conditional logit."""

from dataclasses import replace

import numpy as np

from oddsmith.design.frame import Frame
from oddsmith.design.tables import MemoryTable, Table
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.families.conditional import NO_RISK, ConditionalLogit
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.census import Census
from oddsmith.model.response import class_codes
from oddsmith.model.responses.interface import Outcomes, Response

_MOST_STATES = 25_000_000  # a set's rows times its cases: the size of one recursion's table


class Matched(Response):
    model_name = "conditional logistic"
    has_classes = has_ratios = has_event = True
    why_no_predictions = NO_RISK
    empty_column = "is constant within every matched set"

    @property
    def family(self) -> ConditionalLogit:
        return ConditionalLogit()

    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        return frame, class_codes(self.schema, self.classes, frame), weights

    def _sets(self, frame: Frame, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The set of each row; and how many rows, and how many cases, each set has."""
        assert self.options.matched
        codes = frame[self.options.matched].as_labels.codes
        return codes, np.bincount(codes), np.bincount(codes, y)

    def notes(self, table: Table) -> tuple[str, ...]:
        name = self.options.matched
        if len(self.classes.labels) > 2:
            raise OddsmithError(
                f"Matched sets hold cases and controls, but {self.name!r} has "
                f"{listing(self.classes.labels)}. Model one class, as in I({self.name} == ...)."
            )
        frame = table.in_memory("A conditional logit")
        if not isinstance(table, MemoryTable):
            raise OddsmithError("A conditional logit runs on the CPU only. Leave device out.")
        _, sizes, cases = self._sets(frame, self.encode(frame, None)[1])
        n_sets, n_useful = np.count_nonzero(sizes), np.count_nonzero(cases * (sizes - cases))
        if n_useful == 0:
            raise OddsmithError(
                f"No set of {name!r} has both a case and a control, so there is nothing to "
                "compare. Check that the column names the sets, not the rows."
            )
        if (sizes * cases).max() > _MOST_STATES:
            raise OddsmithError(
                f"A set of {name!r} has {sizes[(sizes * cases).argmax()]:,} rows, too many for the "
                f"exact likelihood. Sets so large need no conditioning: use the term C({name})."
            )
        note = f"Matched by {name}, in {n_sets:,} sets."
        if idle := n_sets - n_useful:
            verb = "carries" if idle == 1 else "carry"
            note += (
                f" Of these, {idle:,} {verb} no information, having only cases or only controls."
            )
        return (note,)

    def arranged(self, block: Block, frame: Frame) -> Block:
        """Set by set, each row less the first of its set. That leaves the likelihood as it is,
        and makes a column that is constant within sets exactly zero."""
        codes, sizes, cases = self._sets(frame, block.y)
        order = np.argsort(codes, kind="stable")
        order = order[(cases * (sizes - cases) > 0)[codes[order]]]
        block, sets = block.rows(order), codes[order].astype(np.int64)
        first, X = np.searchsorted(sets, sets), np.ascontiguousarray(block.matrix.dense())
        return replace(block, matrix=DesignMatrix.of(X - X[first]), sets=sets)

    def n_for_criteria(self, census: Census) -> float:
        """The number of cases, as in R."""
        return self.classes.totals[self.classes.order[1]]

    @property
    def title(self) -> str:
        control, case = self.classes.coded
        return f"Conditional logistic regression of {self.name} = {case}, against {control}"

    @property
    def predicted(self) -> str:
        return f"P({self.event()})"

    @property
    def effect_meaning(self) -> str:
        return "Within a matched set, an odds ratio multiplies the odds"

    @property
    def reported(self) -> list[int]:
        return [1]
