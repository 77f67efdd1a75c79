"""Decide what each column is imputed from, and draw the completions."""

from dataclasses import replace

import numpy as np

from oddsmith.design.columns import Column, Numbers
from oddsmith.design.formula import Formula, factor_columns
from oddsmith.design.frame import Frame
from oddsmith.errors import OddsmithError
from oddsmith.model.encoder import Encoder, offset_of
from oddsmith.model.imputation.chained import draw_donors
from oddsmith.model.imputation.completions import Completions
from oddsmith.model.imputation.regressors import Regressor

MOST_REGRESSORS = 1_000
_MOST_LOGIT_COEFFICIENTS = 2_000  # each step of each chain factorises their Hessian several times
_MOST_EXPANDED = 5_000_000  # rows
_MOST_STACKED = 200_000_000  # values
_MOST_STRATA = 200


def regressors_of(
    formula: Formula, frame: Frame, names: list[str], weights: np.ndarray | None = None
) -> dict[str, Regressor]:
    factors = set(factor_columns(formula))
    found = {name: Regressor.of(frame[name], name in factors, weights) for name in names}
    if (count := sum(each.width for each in found.values())) > MOST_REGRESSORS:
        widest = max(found, key=lambda name: found[name].width)
        blame = f", {found[widest].width:,} of them for {widest!r}" * (found[widest].width > 5)
        raise OddsmithError(
            f"Imputation would regress on {count:,} columns{blame}; the limit is "
            f'{MOST_REGRESSORS:,}. Pool rare levels with min_count, or use impute="fill".'
        )
    return found


def impute(formula: Formula, frame: Frame, encoder: Encoder, threads: int) -> Completions:
    """`encoder` needs to know the outcome only."""
    options = encoder.options
    assert isinstance(options.impute, int)
    frame = _one_row_each(frame, encoder)
    names = list(dict.fromkeys([*formula.predictors, *options.auxiliary]))
    own, setting = regressors_of(formula, frame, names), _setting(frame, encoder)
    regressors = [*own.values(), *(Regressor.of(column, False) for column in setting)]
    gaps = {name: np.flatnonzero(frame[name].missing()) for name in names}
    _check_effort(own, gaps, sum(each.width for each in regressors), options.impute)
    columns = [*(frame[name] for name in names), *setting]
    drawn = draw_donors(columns, regressors, options.impute, options.seed, threads)
    donors = {name: drawn[at] for at, name in enumerate(formula.predictors) if len(gaps[name])}
    sources, gaps = {name: frame[name] for name in donors}, {name: gaps[name] for name in donors}
    return Completions(options.impute, frame, sources, gaps, donors)


def _one_row_each(frame: Frame, encoder: Encoder) -> Frame:
    """The repeats of a row are separate observations, which need not share a missing value."""
    name = encoder.options.weights
    if name is None or encoder.options.weight_kind != "frequency":
        return frame
    column = frame[name]
    assert isinstance(column, Numbers)
    if (column.values != np.floor(column.values)).any():  # a penalised fit allows that
        return frame
    if (total := column.values.sum()) > max(_MOST_EXPANDED, frame.n_rows):
        raise OddsmithError(
            f"The weights stand for {total:,.0f} observations, and each is imputed by itself; the "
            f'limit is {_MOST_EXPANDED:,}. For a survey\'s weights, pass weight_kind="sampling". '
            'Otherwise use impute="fill".'
        )
    expanded = frame.rows(np.repeat(np.arange(frame.n_rows), column.values.astype(int)))
    return expanded.with_columns({name: Numbers(np.ones(expanded.n_rows))})


def _setting(frame: Frame, encoder: Encoder) -> list[Column]:
    """The outcome, and whatever else the model knows of a row: its offset, weight and stratum."""
    numbered = replace(frame, positions=range(frame.n_rows))
    parts, y, weights = encoder.outcomes(numbered)
    owners, weights = parts.position_array(), np.ones(len(y)) if weights is None else weights
    totals = np.bincount(owners, weights)
    outcomes = [y == code for code in range(1, len(encoder.response.classes.labels))] or [y]
    numbers: list[np.ndarray] = [
        np.bincount(owners, weights * outcome) / totals for outcome in outcomes
    ]
    offset = offset_of(encoder.schema, encoder.options, frame)
    numbers += [values for values in (totals, offset) if values is not None and np.ptp(values)]
    columns: list[Column] = [*map(Numbers, numbers)]
    if encoder.options.strata:
        strata = frame[encoder.options.strata].as_labels
        columns += [strata] * (len(np.unique(strata.codes)) <= _MOST_STRATA)
    return columns


def _check_effort(
    regressors: dict[str, Regressor], gaps: dict[str, np.ndarray], width: int, count: int
) -> None:
    for name, own in regressors.items():
        if len(gaps[name]) and (own.width - 1) * (width - own.width) > _MOST_LOGIT_COEFFICIENTS:
            raise OddsmithError(
                f"{name!r} has {own.width:,} levels, too many to impute from {width - own.width:,} "
                'other columns. Pool rare levels with min_count, or use impute="fill".'
            )
    n_gapped = len(np.unique(np.concatenate(list(gaps.values()))))
    if n_gapped * count * len(regressors) > _MOST_STACKED:
        raise OddsmithError(
            f"{count:,} completions of {n_gapped:,} incomplete rows would hold over "
            f'{_MOST_STACKED:,} values. Ask for fewer, or use impute="fill".'
        )
