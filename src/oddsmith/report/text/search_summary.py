"""The summary of a search: what it proved, the near-ties, and what to beware of."""

from collections.abc import Iterator
from dataclasses import asdict
from math import isfinite
from typing import Any

import pandas as pd

from oddsmith.model.model import Model
from oddsmith.model.selected import METHODS, Contender, Selected
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import counted, figure

_NEAR_TIE = 2.0
_MOST_SHOWN = 20


def selection_summary(model: Model) -> list[Content]:
    """`model` is the winner of a search, from `weighed_among_all`."""
    selected = model.selected
    assert selected is not None
    heading = f"Selection by {selected.label}: {METHODS[selected.request.method]}"
    notes = [Paragraph([f"Note: {note}"]) for note in _notes(selected)]
    return [
        Heading(heading),
        Paragraph(list(_standing(selected))),
        _ranking(selected, model.response.misfit_name),
        Paragraph(list(_how_to_read(selected))),
        *notes,
    ]


def stability_summary(rates: pd.DataFrame) -> list[Content]:
    rows = [
        [term, f"{rate:.0%}", "yes" if selected else "no"]
        for term, rate, selected in rates.itertuples(index=False)
    ]
    heading = Heading("How often the search keeps each term, in bootstrap samples")
    recurs = f"The winner itself was chosen in {rates.attrs['winner_rate']:.0%} of the samples."
    return [heading, Grid(["Term", "Kept", "In the winner"], rows), Paragraph([recurs])]


def selection_record(model: Model) -> dict[str, Any]:
    selected = model.selected
    assert selected is not None
    finite = selected.best_finite and contender_table(model, (selected.best_finite,)).iloc[0]
    return {
        "criterion": selected.request.criterion,
        "method": selected.request.method,
        "proven": selected.proven,
        "bound": selected.bound,
        "gap": selected.gap,
        "stopped_by": selected.stopped_by,
        "recoverable_rows": selected.recoverable_rows,
        "table": contender_table(model, selected.contenders),
        "best_finite": finite,
    }


def contender_table(model: Model, contenders: tuple[Contender, ...]) -> pd.DataFrame:
    table = pd.DataFrame(map(asdict, contenders))
    misfit = table.pop("misfit")
    table.insert(len(table.columns) - 1, model.response.misfit_name.lower(), misfit)
    return table


def separation_note(selected: Selected) -> str | None:
    if not selected.contenders[0].separated:
        return None
    note = (
        f"The winner is separated: some of its estimates are infinite, and its {selected.label} is "
        "a limit that rewards settling the training rows perfectly."
    )
    if (finite := selected.best_finite) is None:
        return f"{note} No model with finite estimates was found."
    return (
        f"{note} The best finite model found has {selected.label} {finite.criterion:.2f}: "
        f"{_spelled(finite.terms)}."
    )


def _standing(selected: Selected) -> Iterator[str]:
    request, label = selected.request, selected.label
    count = len(selected.scope.terms)
    offered = "formula" if count == 1 else counted(count, "term")
    stop = "was interrupted"
    if selected.stopped_by == "time limit":
        stop = f"reached its time limit of {request.time_limit:g} s"
    if selected.proven:
        yield f"Proven: no other model from the {offered} has a lower {label}."
    elif request.method != "exact":
        early = f"The search {stop} before its last step. " if selected.stopped_by else ""
        yield f"{early}Not proven: stepwise search can miss the best model from the {offered}."
    elif selected.gap == 0:
        yield f"The search {stop}. No model beats the winner, but runners-up may be missing."
    else:
        yield (
            f"Not proven: the search {stop}. No model from the {offered} has {label} below "
            f"{selected.bound:.2f}, a gap of {figure(selected.gap)}."
        )
    if request.keep:
        yield f"Kept in every model: {', '.join(request.keep)}."


def _spelled(terms: tuple[str, ...]) -> str:
    return " + ".join(terms) or "no terms"


def _changes(terms: tuple[str, ...], winner: tuple[str, ...]) -> str:
    added = [term for term in terms if term not in winner]
    dropped = [term for term in winner if term not in terms]
    if len(added) + len(dropped) >= len(terms):
        return _spelled(terms)
    parts = [f"with {', '.join(added)}"] * bool(added)
    return "; ".join(parts + [f"without {', '.join(dropped)}"] * bool(dropped))


def _ranking(selected: Selected, misfit: str) -> Grid:
    winner, *others = shown = selected.contenders[:_MOST_SHOWN]
    names = [_spelled(winner.terms), *(_changes(other.terms, winner.terms) for other in others)]
    listed = list(zip(names, shown, strict=True))
    if (finite := selected.best_finite) and all(finite.terms != other.terms for other in shown):
        listed.append((f"Best finite: {_changes(finite.terms, winner.terms)}", finite))
    rows = [
        [
            name + " (separated)" * contender.separated,
            str(contender.k),
            figure(contender.misfit, 6) if misfit == "RSS" else f"{contender.misfit:.2f}",
            f"{contender.criterion:.2f}",
            f"{contender.delta:.2f}",
            f"{contender.weight:.2f}" if isfinite(contender.weight) else "",
        ]
        for name, contender in listed
    ]
    width = 6 if isfinite(winner.weight) else 5
    header = ["Terms", "k", misfit, selected.label, "Delta", "Weight"]
    return Grid(header[:width], [row[:width] for row in rows])


def _how_to_read(selected: Selected) -> Iterator[str]:
    n_models = len(selected.contenders)
    n_close = sum(other.delta < _NEAR_TIE for other in selected.contenders[1:])
    if n_close:
        least = "At least " if n_close == n_models - 1 else ""
        yield (
            f"{least}{counted(n_close, 'other model')} {'is' if n_close == 1 else 'are'} within "
            f"{_NEAR_TIE:g} of the winner, and about as well supported by the data."
        )
    if isfinite(selected.contenders[0].weight):
        yield "A weight is a model's share of the evidence, among all the models searched."
    if n_models > _MOST_SHOWN:
        yield f"The first {_MOST_SHOWN} of {n_models:,} models are shown."


def _notes(selected: Selected) -> Iterator[str]:
    if note := separation_note(selected):
        yield note
    if selected.recoverable_rows:
        yield (
            f"Missing values in variables that the winner does not use cost it "
            f"{counted(selected.recoverable_rows, 'row')}. To use them too, call best.refit() "
            "(--refit)."
        )
