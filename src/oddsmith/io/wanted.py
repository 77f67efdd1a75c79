"""Which columns to take from a table and what for, and taking them from one in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from oddsmith.design.columns import Column
from oddsmith.design.conversion import as_text, to_column
from oddsmith.design.frame import Frame


class Use(NamedTuple):
    """What is known of one column. `Wanted` explains the fields."""

    name: str
    is_labels: bool
    levels: Sequence[str] | None
    is_class: bool
    is_swept: bool
    is_numbers: bool

    @property
    def keeps_spellings(self) -> bool:
        """Whether 250.1 and 250.10 may be different values."""
        return self.is_labels or self.is_class or self.levels is not None

    def converted(self, values: Any) -> Column:
        if self.is_labels or self.levels is not None:
            return as_text(values, self.name)
        return to_column(values, self.name, is_swept=self.is_swept)


@dataclass(frozen=True)
class Wanted:
    """Which columns to take from a table, and what is known of them. Keys are our names."""

    spellings: Mapping[str, str]  # the table's name for each
    labels: Collection[str] = ()  # those that hold categories, whatever they look like
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a model's text levels
    classes: Collection[str] = ()  # an outcome's categories, which are still checked for slips
    swept: Collection[str] = ()  # those that only '.' asked for, and may leave out
    numbers: Collection[str] = ()  # those that a model knows as numbers

    def use(self, name: str) -> Use:
        is_in = (name in self.classes, name in self.swept, name in self.numbers)
        return Use(name, name in self.labels, self.levels.get(name), *is_in)

    @property
    def may_be_mixed(self) -> list[str]:
        """The columns that may be numbers in some files and text in others."""
        return [*self.labels, *self.levels]

    def taken_from(self, table: pd.DataFrame | pa.Table) -> Frame:
        spellings, is_arrow = self.spellings.items(), isinstance(table, pa.Table)
        keys = {
            str(key): key for key in (table.column_names if is_arrow else table.columns.tolist())
        }
        columns = {name: self.use(name).converted(table[keys[own]]) for name, own in spellings}
        return Frame(columns, range(len(table)), None if is_arrow else table.index)
