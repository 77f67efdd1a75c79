"""What a summary says of missing values and rare levels."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil

from oddsmith.errors import listing
from oddsmith.model.imputation.filling import MISSING_LEVEL, POOLED_LEVEL
from oddsmith.model.model import Model
from oddsmith.report.figures import counted

_TOLERABLE_LOSS = 0.05  # of the rows


def about_gaps(model: Model) -> Iterator[str]:
    census, options, filling, pooled = model.census, model.options, model.filling, model.pooled
    lost = census.dropped_rows / (census.dropped_rows + census.n_rows)
    is_imputable = not census.missing.keys().isdisjoint(model.schema.formula.predictors)
    if lost > _TOLERABLE_LOSS and is_imputable and not options.impute:
        yield (
            f"That is {lost:.0%} of the rows, and losing them can bias the estimates. To keep "
            "them, use impute=20 (--impute 20)."
        )
    if filling is not None:
        for name, levels in filling.rare.items():
            yield (
                f"Pooled as {POOLED_LEVEL} in {name}, for occurring under {options.min_count:,} "
                f"times: {listing(levels)}."
            )
    where = replace(census, missing=filling.gaps).describe_missing() if filling else ""
    if pooled is not None:
        yield from _about_pooling(model, where)
    elif options.impute and not where:
        yield "No predictor had a missing value. Those of new rows will be filled."
    elif options.impute:
        yield (
            f"Filled the missing values in {where} with the median, or the level {MISSING_LEVEL}. "
            "That suits prediction; to interpret the estimates, use impute=20."
        )


def _about_pooling(model: Model, where: str) -> Iterator[str]:
    pooled, options = model.pooled, model.options
    assert pooled is not None
    completions = counted(pooled.count, "completion")
    if options.impute:
        helped = f", with the help of {', '.join(options.auxiliary)}" * bool(options.auxiliary)
        yield f"Imputed {where} by chained equations{helped}: {completions}, seed {options.seed}."
    else:
        yield f"Pooled {completions}{f', which differ in {where}' * bool(where)}."
    if model.selected is not None:
        yield "The search stacked them, and charged each term for its missing information."
    if model.root is None:
        yield "The penalised fit is to all of them, stacked."
        return
    # White, Royston and Wood (2011): a completion for each percent keeps a p-value's first digit.
    most = float(pooled.missing_information(model.root).max(initial=0))
    if most * 100 > 2 * pooled.count and options.impute:
        yield (
            f"Up to {most:.0%} of the information is missing, so another seed would move the "
            f"results. For final figures, use impute={10 * ceil(10 * most)}."
        )
