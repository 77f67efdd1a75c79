"""How often a search keeps each term, and its whole winner, when the rows are drawn again."""

from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from oddsmith.design.columns import Numbers
from oddsmith.engine.data.arrays import like, to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError, warn
from oddsmith.model.census import repeats_of
from oddsmith.model.fitting import fit_table
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.selected import Selected
from oddsmith.selection.choosing import search, space_of
from oddsmith.selection.scope import Scope
from oddsmith.validation.refitting import fittable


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
        with steady_arithmetic(), quietly():
            if full.pooled is None:
                is_repeats = full.options.weight_kind == "frequency"
                sample = MemorySource(_resampled(whole, rng, weights_repeat=is_repeats), threads)
                own_scope, space = scope, replace(problem, source=sample)
            else:
                model, own_rows = _imputed_anew(full, rows, rng)
                space = space_of(model, own_rows, own_scope := Scope(model.schema), request)
            outcome = search(space, request, threads)
        if outcome.stopped_by == "interrupt":
            raise KeyboardInterrupt
        n_cut_short += outcome.stopped_by is not None
        won = {own_scope.labels[unit] for unit in outcome.best[0].subset}
        winners.append(frozenset(unit for unit, name in enumerate(scope.labels) if name in won))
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


def _imputed_anew(full: Model, rows: Rows, rng: np.random.Generator) -> tuple[Model, Rows]:
    """The full model, fitted to a bootstrap sample of the incomplete rows."""
    table, options = rows.to_refit("The bootstrap"), replace(full.options, subset=None)
    frame = table.in_memory("The bootstrap")
    held = repeats_of(replace(options, trials=None), frame)
    if held is None:
        frame = frame.rows(rng.integers(frame.n_rows, size=frame.n_rows))
    else:
        drawn = rng.multinomial(round(held.sum()), held / held.sum())
        frame = frame.with_columns({str(options.weights): Numbers(drawn.astype(float))})
    return fit_table(fittable(full.schema.formula, frame), table.changed(lambda _: frame), options)


def _resampled(block: Block, rng: np.random.Generator, *, weights_repeat: bool) -> Block:
    """Draw as many observations, or matched sets, as there are. A frequency weight counts rows."""
    weights = np.ones(block.n_rows) if block.weights is None else to_host(block.weights)
    held = weights if weights_repeat else np.ones(block.n_rows)
    if block.sets is None:
        drawn = rng.multinomial(round(held.sum()), held / held.sum())
    else:
        sets, of_row = np.unique(block.sets, return_inverse=True)
        drawn = rng.multinomial(len(sets), np.full(len(sets), 1 / len(sets)))[of_row]
    block = replace(block, weights=like(block.y, drawn * weights / held))
    return block.rows(like(block.y, np.flatnonzero(drawn)))
