"""How often a search keeps each term, and its whole winner, when the rows are drawn again."""

from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from oddsmith.engine.data.arrays import like, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError, warn
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Selected
from oddsmith.selection.choosing import search, space_of
from oddsmith.selection.scope import Scope


def inclusion_rates(
    full: Model, rows: Rows, selected: Selected, *, repeats: int, seed: int, threads: int
) -> pd.DataFrame:
    if not isinstance(repeats, Integral) or repeats < 1:
        raise OddsmithError(f"repeats is {repeats!r}, but it must be a whole number from 1 up.")
    if not isinstance(seed, Integral) or seed < 0:
        raise OddsmithError(f"seed is {seed!r}, but it must be a whole number from 0 up.")
    rows.table.in_memory("The bootstrap")
    scope, request = Scope(full.schema), replace(selected.request, top=1)
    problem, rng = space_of(full, rows, scope, request), np.random.default_rng(seed)
    whole, winners, n_cut_short = problem.source.sample(problem.source.n_rows), [], 0
    for repeat in range(repeats):
        report_progress(f"Bootstrap sample {repeat + 1:,} of {repeats:,}", repeat / repeats)
        sample = _resampled(whole, rng, weights_repeat=full.options.weight_kind == "frequency")
        with steady_arithmetic(), quietly():
            outcome = search(
                replace(problem, source=MemorySource(sample, threads)), request, threads
            )
        if outcome.stopped_by == "interrupt":
            raise KeyboardInterrupt
        n_cut_short += outcome.stopped_by is not None
        winners.append(outcome.best[0].subset)
    if n_cut_short:
        warn(
            f"{n_cut_short:,} of the {repeats:,} searches reached the time limit, so their models "
            "may not be the best. Raise time_limit."
        )
    winner = scope.model_of(selected.contenders[0].terms)
    rates, (is_selected,) = problem.marks(winners).mean(axis=0), problem.marks([winner])
    table = pd.DataFrame({"term": scope.labels, "rate": rates, "selected": is_selected})
    table.attrs["winner_rate"] = winners.count(winner) / repeats
    return table.sort_values("rate", ascending=False, kind="stable", ignore_index=True)


def _resampled(block: Block, rng: np.random.Generator, *, weights_repeat: bool) -> Block:
    """Draw as many observations as there are; a row of frequency weight w holds w of them."""
    weights = np.ones(block.n_rows) if block.weights is None else to_host(block.weights)
    held = weights if weights_repeat else np.ones(block.n_rows)
    drawn = rng.multinomial(round(held.sum()), held / held.sum())
    block = replace(block, weights=like(block.y, drawn * weights / held))
    return block.rows(like(block.y, np.flatnonzero(drawn)))
