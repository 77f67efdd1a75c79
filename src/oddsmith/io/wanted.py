"""Which columns to take from a table, and taking them from one in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from oddsmith.design.conversion import to_column
from oddsmith.design.frame import Frame
from oddsmith.io.tables import TableFile


@dataclass(frozen=True)
class Wanted:
    """Which columns to take from a table, and what is known of them. Keys are our names."""

    spellings: Mapping[str, str]  # the table's name for each
    labels: Collection[str] = ()  # those that hold categories, whatever they look like
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # a model's text levels

    def in_file(self, file: TableFile) -> tuple[list[str], list[str], dict[str, Sequence[str]]]:
        """The `columns`, `labels` and `levels` to read. Some column is needed to count the rows."""
        spellings = self.spellings
        columns = list(dict.fromkeys(spellings.values())) or list(file.names[:1])
        labels = [spellings[name] for name in self.labels] if spellings else columns
        return columns, labels, {spellings[name]: known for name, known in self.levels.items()}

    def taken_from(self, table: pd.DataFrame | pa.Table) -> Frame:
        spellings = self.spellings
        if isinstance(table, pa.Table):
            columns = {name: to_column(table[theirs], name) for name, theirs in spellings.items()}
            return Frame(columns, range(table.num_rows))
        keys = {str(key): key for key in table.columns.tolist()}
        columns = {name: to_column(table[keys[theirs]], name) for name, theirs in spellings.items()}
        return Frame(columns, range(len(table)), table.index)
