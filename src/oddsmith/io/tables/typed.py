"""Formats that store each column with a type: Parquet, Feather, Stata, SPSS and SAS."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from oddsmith.io.tables.cells import tidy
from oddsmith.io.tables.options import ReadOptions
from oddsmith.io.tables.source import CHUNK_BYTES, Chunk, Source


def _chunk_rows(n_columns: int) -> int:
    return max(CHUNK_BYTES // (4 * max(n_columns, 1)), 1024)


def _numbered(batches: Iterable[dict[int, pa.Array]]) -> Iterator[Chunk]:
    done = 0
    for columns in batches:
        n_rows = len(next(iter(columns.values())))
        if n_rows:
            yield Chunk(columns, np.arange(done, done + n_rows))
        done += n_rows


class _ArrowSource(Source):
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        described = (schema.pandas_metadata or {}).get("columns", [])
        self._categoricals = {
            column["field_name"] for column in described if column["pandas_type"] == "categorical"
        }
        unnamed_index = "__index_level_"  # how pandas stores its row labels
        self.header = ["" if n.startswith(unnamed_index) else tidy(n) for n in schema.names]

    def _declared(self, position: int, cells: pa.Array) -> pa.Array:
        """Mark a pandas categorical as ordered: its categories are declared, ordered or not."""
        is_coded = pa.types.is_dictionary(cells.type)
        if is_coded and self._schema.names[position] in self._categoricals:
            return pa.DictionaryArray.from_arrays(cells.indices, cells.dictionary, ordered=True)
        return cells


class Parquet(_ArrowSource):
    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        super().__init__(pyarrow.parquet.read_schema(path))
        self._path = path

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        import pyarrow.parquet

        names = {position: self._schema.names[position] for position in positions}
        with pyarrow.parquet.ParquetFile(self._path, pre_buffer=False) as file:
            batches = file.iter_batches(_chunk_rows(len(names)), columns=list(names.values()))
            yield from _numbered(
                {p: self._declared(p, batch[name]) for p, name in names.items()}
                for batch in batches
            )


class Feather(_ArrowSource):
    def __init__(self, path: Path) -> None:
        with pa.OSFile(str(path)) as file:
            super().__init__(pa.ipc.open_file(file).schema)
        self._path = path

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file)
            batches = map(reader.get_batch, range(reader.num_record_batches))
            yield from _numbered(
                {p: self._declared(p, batch.column(p)) for p in positions} for batch in batches
            )


class Statistical(Source):
    """A file from Stata, SPSS or SAS, read with ReadStat."""

    def __init__(self, path: Path, options: ReadOptions, reader: str) -> None:
        import pyreadstat

        self._path, self._options = str(path), options
        self._read = getattr(pyreadstat, reader)
        _, meta = self._read(self._path, metadataonly=True, encoding=options.encoding)
        self._names: list[str] = meta.column_names
        self._labels = meta.variable_value_labels if options.value_labels else {}
        self.header = [tidy(name) for name in self._names]

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        return _numbered(self._batches({p: self._names[p] for p in positions}))

    def _batches(self, names: Mapping[int, str]) -> Iterator[dict[int, pa.Array]]:
        # Compressed files are decoded from the start for each chunk, so chunks are large.
        size, done = 16 * _chunk_rows(len(names)), 0
        while True:
            frame, _ = self._read(
                self._path,
                usecols=list(names.values()),
                row_offset=done,
                row_limit=size,
                encoding=self._options.encoding,
            )
            yield {
                position: _labelled(pa.array(frame[name]), self._labels.get(name, {}))
                for position, name in names.items()
            }
            if len(frame) < size:
                return
            done += size


def _labelled(cells: pa.Array | pa.ChunkedArray, labels: Mapping[Any, str]) -> pa.Array:
    """Replace codes by their value labels, in the order of the codes."""
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if not labels:
        return cells
    encoded = cells.dictionary_encode()
    present = encoded.dictionary.to_pylist()
    # Stata's labelled kinds of missing value come with letters as codes.
    is_text = any(isinstance(code, str) for code in present)
    declared = (code for code in labels if isinstance(code, str) == is_text)
    codes = sorted({*present, *declared})
    texts = [str(labels.get(code, code)).removesuffix(".0") for code in codes]
    index_of = {code: index for index, code in enumerate(codes)}
    indices = pa.array([index_of[code] for code in present], pa.int32()).take(encoded.indices)
    return pa.DictionaryArray.from_arrays(indices, pa.array(texts, pa.string()), ordered=True)
