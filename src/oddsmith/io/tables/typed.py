"""Formats that store each column with a type: Parquet, Feather, ARFF, Stata, SPSS and SAS."""

import codecs
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.design.columns import Column, Labels, Level, plain_level
from oddsmith.design.expressions import Name, spell
from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import tidy, without_missing
from oddsmith.io.tables.read_options import ReadOptions, spelled
from oddsmith.io.tables.table_format import Chunk, Content, Note, TableFormat, opened
from oddsmith.io.wanted import Use

_CHUNK_CELLS = 1 << 20
_LONGEST_SCALE = 10  # or 0 to 100
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\S.*)""")


def _chunk_rows(n_columns: int) -> int:
    return max(_CHUNK_CELLS // max(n_columns, 1), 1024)


def _jobs(
    batches: Iterable[dict[int, pa.Array]], make: Callable[..., Chunk] = Chunk
) -> Iterator[Callable[[], Chunk]]:
    done = 0
    for columns in batches:
        n_rows = len(next(iter(columns.values())))
        yield partial(make, columns, np.arange(done, done + n_rows) + 1)
        done += n_rows


class ArrowFile(TableFormat):
    """Parquet or Feather."""

    def __init__(self, content: Content, options: ReadOptions, *, is_parquet: bool) -> None:
        self._content, self.options, self._is_parquet = content, options, is_parquet
        with opened(content) as file:
            reader = self._reader(file)
            self._schema = schema = reader.schema_arrow if is_parquet else reader.schema
        described = schema.pandas_metadata or {}
        kinds = {column["field_name"]: column for column in described.get("columns", [])}
        self._categoricals = {n for n, c in kinds.items() if c["pandas_type"] == "categorical"}
        texts = (n for n, c in kinds.items() if c["pandas_type"] in ("unicode", "object"))
        self.text_elsewhere = frozenset([*self._categoricals, *texts])
        index = described.get("index_columns", [])
        self.header = ["" if name in index else tidy(name) for name in schema.names]

    def written_name(self, position: int) -> str:
        name = self._schema.names[position]
        return "" if re.match("__(index_level|null_dask_index)_", name) else name

    def _reader(self, file: pa.NativeFile) -> Any:
        import pyarrow.parquet as pq

        return (
            pq.ParquetFile(file, pre_buffer=False) if self._is_parquet else pa.ipc.open_file(file)
        )

    def chunks(self, positions: Sequence[int], verbatim: bool) -> Iterator[Callable[[], Chunk]]:
        names = [self._schema.names[position] for position in positions]
        with opened(self._content) as file:
            reader = self._reader(file)
            if self._is_parquet:
                batches = reader.iter_batches(_chunk_rows(len(names)), columns=names)
            else:
                whole = map(reader.get_batch, range(reader.num_record_batches))
                batches = (batch.select(positions) for batch in whole)
            yield from _jobs(dict(zip(positions, b.columns, strict=True)) for b in batches)

    def column(self, position: int, cells: pa.Array, use: Use) -> Column | None:
        column, name = super().column(position, cells, use), self._schema.names[position]
        if column is None or name not in self._categoricals or pa.types.is_dictionary(cells.type):
            return column
        # Parquet gives categories back only if they are text. Others return as plain values.
        return replace(column.as_labels, is_declared=True, order="sorted")


class Arff(TableFormat):
    def __init__(
        self, open_text: Callable[[], IO[str]], notes: dict[str, Note], options: ReadOptions
    ) -> None:
        import arff

        with open_text() as file:
            text = file.read().lstrip("\ufeff")
        table = arff.loads(_ATTRIBUTE.sub(_retyped, text), encode_nominal=True)
        self.options, self.notes, self._columns = options, notes, []
        self.header = [tidy(name) for name, _ in table["attributes"]]
        for position, (_, kind) in enumerate(table["attributes"]):
            values = [row[position] for row in table["data"]]
            if isinstance(kind, list):
                cells = pa.DictionaryArray.from_arrays(pa.array(values, pa.int32()), kind)
            else:
                cells = pa.array(values, pa.string() if kind == "STRING" else pa.float64())
            self._columns.append(cells)

    def chunks(self, positions: Sequence[int], verbatim: bool) -> Iterator[Callable[[], Chunk]]:
        return _jobs([dict(enumerate(self._columns))])


def _retyped(attribute: re.Match[str]) -> str:
    """The library knows no dates, and would cut the decimals from a value declared as integer."""
    kind = {"date": "string", "integer": "numeric"}.get(attribute[2].split()[0].lower())
    return f"@attribute {attribute[1]} {kind or attribute[2]}"


class Statistical(TableFormat):
    """A file from Stata, SPSS or SAS, read with ReadStat."""

    def __init__(self, content: Content, options: ReadOptions, reader: str) -> None:
        self._content, self.options, self._reader = content, options, reader
        if reader == "read_xport":
            _check_transport(content)
        _, meta = self._read(metadataonly=True)
        self._names: list[str] = meta.column_names
        self._n_rows = meta.number_rows
        labels = meta.variable_value_labels if options.value_labels else {}
        self._labels = {
            position: {plain_level(code): str(text) for code, text in labels[name].items()}
            for position, name in enumerate(self._names)
            if labels.get(name)
        }
        self.header = [tidy(name) for name in self._names]
        self.variable_labels = {tidy(n): t for n, t in meta.column_names_to_labels.items() if t}
        self.notes: dict[str, Note] = {}

    def _read(self, **options: Any) -> tuple[Any, Any]:
        import pyreadstat

        content, encoding = self._content, self.options.encoding
        file = str(content) if isinstance(content, Path) else io.BytesIO(content)
        if encoding:  # ReadStat wants iconv's name for it
            encoding = codecs.lookup(encoding).name.replace("iso8859", "iso-8859")
        return getattr(pyreadstat, self._reader)(file, encoding=encoding, **options)

    def _batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        # Compressed files are decoded from the start for each chunk, so chunks are large.
        size, done = 16 * _chunk_rows(len(positions)), 0
        names = [self._names[position] for position in positions]
        while True:
            frame, _ = self._read(usecols=names, row_offset=done, row_limit=size)
            table = pa.Table.from_pandas(frame[names], preserve_index=False)
            arrays = (_with_nulls(cells.combine_chunks()) for cells in table.columns)
            yield dict(zip(positions, arrays, strict=True))
            done += len(frame)
            if len(frame) < size:
                break
        if done < (self._n_rows or 0):
            raise OddsmithError(
                f"The file is truncated: it has {done:,} of its {self._n_rows:,} rows. "
                "Get it again."
            )

    def chunks(self, positions: Sequence[int], verbatim: bool) -> Iterator[Callable[[], Chunk]]:
        if not self._labels.keys().isdisjoint(positions):
            _ = self._codes  # before threads ask for them
        return _jobs(self._batches(positions), self._with_labels if verbatim else Chunk)

    @cached_property
    def _codes(self) -> dict[int, set[Level]]:
        """The codes that occur in each labelled variable, other than those listed as missing."""
        found: dict[int, set[Level]] = {position: set() for position in self._labels}
        for columns in self._batches(list(found)):
            for position, cells in columns.items():
                found[position].update(map(plain_level, cells.drop_null().unique().to_pylist()))
        return {at: {k for k in codes if self._is_data(at, k)} for at, codes in found.items()}

    def _is_data(self, position: int, code: Level) -> bool:
        both = Labels(np.arange(2), (code, self._labels[position].get(code, code)))
        return not without_missing(both, self.options.missing).missing().any()

    def _with_labels(self, columns: dict[int, pa.Array], rows: np.ndarray) -> Chunk:
        """A variable whose codes all have labels is passed on as those."""
        written = {}
        for at in (at for at in columns if at in self._labels):
            labels, encoded = self._labels[at], columns[at].dictionary_encode()
            if self._codes[at] <= labels.keys():
                codes = map(plain_level, encoded.dictionary.to_pylist())
                texts = pa.array([labels.get(code, str(code)) for code in codes], pa.string())
                written[at] = texts.take(encoded.indices)
        return Chunk(columns, rows, written=written)

    def column(self, position: int, cells: pa.Array, use: Use) -> Column | None:
        if position not in self._labels:
            return super().column(position, cells, use)
        labels, codes = self._labels[position], self._codes[position]
        # Stata's labelled kinds of missing value come with letters as codes.
        is_text = not (pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))
        declared = {
            k for k in labels if isinstance(k, str) == is_text and self._is_data(position, k)
        }
        listed = {str(code) for code in labels.keys() - declared} | (self.options.missing or set())
        column = without_missing(use.converted(cells), listed)
        if use.is_numbers or not codes & declared:
            return column
        if codes - declared and not (is_text or use.is_labels or use.is_class or use.levels):
            self._require_scale(use.name, codes, {code: labels[code] for code in sorted(declared)})
            return column
        order = sorted(codes | declared)
        counts = Counter(labels.get(code, str(code)) for code in order)
        texts = [labels.get(code, str(code)) for code in order]
        levels = [
            f"{t} ({code})" if counts[t] > 1 else t for t, code in zip(texts, order, strict=True)
        ]
        place, found = {code: at for at, code in enumerate(order)}, column.as_labels
        recoded = np.array([*(place.get(code, -1) for code in found.levels), -1])[found.codes]
        return Labels(recoded, tuple(levels), is_declared=True)

    def _require_scale(self, name: str, codes: set[Any], labels: Mapping[Any, str]) -> None:
        """Some codes have labels and others none. A rating with words at its ends is a number."""
        low, high, points = min(labels), max(labels), sorted({*codes, *labels})
        is_short = high - low <= _LONGEST_SCALE and all(b - a <= 2 for a, b in pairwise(points))
        is_anchored = (points[0], points[-1]) == (low, high) and set(labels) <= {
            low,
            high,
            (low + high) / 2,
        }
        if not (is_anchored and (is_short or (low, high) == (0, 100))):
            found = {code: text for code, text in labels.items() if code in codes}
            gaps = [*sorted(self.options.missing or ()), *found.values()]
            raise OddsmithError(
                f"Column {name!r} has labels for only some of its numbers: "
                f"{listing(f'{code} = {text}' for code, text in found.items())}. List those that "
                f"mean missing, as in {spelled('missing', gaps)}. To use all the numbers, use "
                f"{spelled('value_labels', False)}. If they are categories, write "
                f"C({spell(Name(name))}) in the formula."
            )
        self.notes[f"scale {name}"] = Note(
            f"{name} is used as a number, from {low} ({labels[low]}) to {high} ({labels[high]})."
        )


def _with_nulls(cells: pa.Array) -> pa.Array:
    """These programs write missing text as empty text."""
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return pc.if_else(pc.equal(cells, ""), None, cells) if is_text else cells


def _check_transport(content: Content) -> None:
    """ReadStat takes a cut file for a short one, and a second table for more rows."""
    with pa.memory_map(str(content)) if isinstance(content, Path) else opened(content) as file:
        data = file.read_buffer()
        if len(data) % 80:
            raise OddsmithError("The file is truncated: its last record is cut. Get it again.")
        if len(re.findall(rb"HEADER RECORD\*{7}MEMB", memoryview(data))) > 1:
            raise OddsmithError("The file holds several tables. Export the one that you need.")
