"""The clusters and strata that rows belong to.

A survey's variance counts every unit that was drawn, in use or not: how many of them have a
complete row in the subpopulation is itself a matter of chance.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from oddsmith.design.expressions import Call, Name
from oddsmith.design.frame import Frame
from oddsmith.design.learning import survey
from oddsmith.design.tables import Table
from oddsmith.design.variables import Levels
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.census import Census
from oddsmith.model.options import Options


@dataclass(frozen=True)
class Groups:
    """Clusters, within their strata if there are any; or strata alone. No model stores these."""

    labels: dict[str, pd.Index]  # by column, with the strata first
    keys: np.ndarray  # increasing: the `keys_of` the groups that have a row in use
    strata: np.ndarray  # of each group, numbered from 0
    drawn: np.ndarray  # for each stratum, how many clusters it has; without clusters, rows

    def codes(self, frame: Frame) -> np.ndarray:
        """The group of each row, numbered from 0."""
        return np.searchsorted(self.keys, keys_of(self.labels, frame))


def keys_of(labels: dict[str, pd.Index], frame: Frame) -> np.ndarray:
    """A number for each row's combination of labels."""
    keys = np.zeros(frame.n_rows, np.int64)
    for name, known in labels.items():
        own = frame[name].as_labels
        keys = keys * len(known) + known.get_indexer(list(own.levels))[own.codes]
    return keys


def find_groups(
    given: Table, used: Table, options: Options, census: Census
) -> tuple[Groups | None, Census]:
    """Also returns the census, with its counts of the clusters and strata in use."""
    columns = [name for name in (options.strata, options.cluster) if name]
    if not columns:
        return None, census

    def placed(frame: Frame) -> Frame:
        is_lost = np.any([frame[name].missing() for name in columns], axis=0)
        return frame.rows(~is_lost) if is_lost.any() else frame

    whole = given.changed(placed) if options.is_survey and given is not used else used
    found = survey([Call("C", (Name(name),)) for name in columns], whole, lambda _: None, {})
    labels = {
        name: pd.Index(each.levels)
        for name, each in zip(columns, found, strict=True)
        if isinstance(each, Levels)
    }

    def count(frame: Frame) -> KeyedSums:
        return KeyedSums.of(keys_of(labels, frame), np.ones((frame.n_rows, 1)))

    every = whole.map_reduce(count, KeyedSums.__add__)
    keys = every.keys if whole is used else used.map_reduce(count, KeyedSums.__add__).keys
    width = len(labels[options.cluster]) if options.cluster else 1
    in_use, strata = np.unique(keys // width, return_inverse=True)
    drawn = np.bincount(every.keys // width, None if options.cluster else every.sums[:, 0])[in_use]
    if (drawn == 1).any():
        lonely = labels[options.strata][in_use[drawn == 1]].tolist() if options.strata else []
        raise OddsmithError(_why_no_variance(options, lonely))
    n_clusters, n_strata = options.cluster and len(keys), options.strata and len(in_use)
    census = replace(census, n_clusters=n_clusters or None, n_strata=n_strata or None)
    return Groups(labels, keys, strata, drawn), census


def _why_no_variance(options: Options, lonely: list[object]) -> str:
    if not lonely:
        return (
            f"{options.cluster!r} has only one cluster, and clustered errors compare "
            "clusters with each other. Check the column, or leave cluster out."
        )
    unit = "cluster" if options.cluster else "row"
    subject = "Stratum {} of {!r} has" if len(lonely) == 1 else "Strata {} of {!r} each have"
    return (
        f"{subject.format(listing(lonely), options.strata)} only one {unit}, and a variance needs "
        "two. Merge such a stratum with a similar one. If the table is only part of a survey, "
        "pass all of it, and choose the rows with subset."
    )
