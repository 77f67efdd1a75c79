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
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oddsmith.design.columns import Column, Labels, Level, plain_level, without_missing
from oddsmith.errors import OddsmithError, listing
from oddsmith.io.tables.cells import is_text, tidy
from oddsmith.io.tables.encoded_text import EncodedText
from oddsmith.io.tables.read_options import Note, Notes, ReadOptions, as_categories, spelled
from oddsmith.io.tables.table_format import Chunk, Content, Jobs, Needs, TableFormat, opened
from oddsmith.io.wanted import Use

_CHUNK_CELLS = 1 << 20
_LONGEST_SCALE = 10
_ATTRIBUTE = re.compile(r"""(?im)^[ \t]*@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(\{.*\}|\w+).*""")
_ARFF_TYPES = ("numeric", "real", "integer", "string", "date")


def _jobs(batches: Iterable[dict[int, pa.Array]], make: Callable[..., Chunk] = Chunk) -> Jobs:
    done = 0
    for columns in batches:
        n_rows = len(next(iter(columns.values())))
        yield partial(make, columns, np.arange(done, done + n_rows) + 1)
        done += n_rows


class ArrowFile(TableFormat):
    """Parquet or Feather."""

    def __init__(self, content: Content, options: ReadOptions, *, is_parquet: bool) -> None:
        import pyarrow.parquet as pq

        self._content, self.options, self._is_parquet = content, options, is_parquet
        self._reader = partial(pq.ParquetFile, pre_buffer=False) if is_parquet else pa.ipc.open_file
        with opened(content) as file:
            reader = self._reader(file)
            self._schema = schema = reader.schema_arrow if is_parquet else reader.schema
        described = schema.pandas_metadata or {}
        kinds = {column["field_name"]: column for column in described.get("columns", [])}
        self._categoricals = {n for n, c in kinds.items() if c["pandas_type"] == "categorical"}
        texts = (n for n, c in kinds.items() if c["pandas_type"] in ("unicode", "object"))
        self.text_elsewhere = frozenset([*self._categoricals, *texts])
        index, self.notes = described.get("index_columns", []), {}
        self.header = ["" if name in index else tidy(name) for name in schema.names]

    def written_name(self, position: int) -> str:
        name = self._schema.names[position]
        return "" if re.match("__(index_level|null_dask_index)_", name) else name

    def has_only_numbers(self, positions: Sequence[int]) -> bool:
        types = self._schema.types
        return all(pa.types.is_primitive(types[at]) for at in positions)

    def chunks(self, needs: Needs) -> Jobs:
        # Without threads, fewer chunks are held at once, so each can be larger.
        n_cells = _CHUNK_CELLS * (2 if self.has_only_numbers(needs.positions) else 1)
        names = {at: self._schema.names[at] for at in needs.positions}
        with opened(self._content) as file:
            reader, size = self._reader(file), n_cells // len(names) + 1
            if self._is_parquet:
                batches = reader.iter_batches(size, columns=list(names.values()))
            else:
                whole = map(reader.get_batch, range(reader.num_record_batches))
                batches = (batch.select([*names]) for batch in whole)
            yield from _jobs(dict(zip(names, b.columns, strict=True)) for b in batches)

    def column(self, position: int, cells: pa.Array, use: Use, notes: Notes) -> Column | None:
        column, name = super().column(position, cells, use, notes), self._schema.names[position]
        if column is None or name not in self._categoricals or pa.types.is_dictionary(cells.type):
            return column
        # Parquet gives categories back only if they are text. Others return as plain values.
        return replace(column.as_labels, is_declared=True, order="sorted")


class Arff(TableFormat):
    def __init__(self, text: EncodedText, options: ReadOptions) -> None:
        import arff

        with text.open() as file:
            table = arff.loads(_ATTRIBUTE.sub(_retyped, file.read().lstrip("\ufeff")), True)
        self.options, self.notes, self._columns = options, text.notes, {}
        self.header = [tidy(name) for name, _ in table["attributes"]]
        for at, (_, kind) in enumerate(table["attributes"]):
            values = [row[at] for row in table["data"]]
            if isinstance(kind, list):
                self._columns[at] = pa.DictionaryArray.from_arrays(pa.array(values, "int32"), kind)
            else:
                self._columns[at] = pa.array(values, "string" if kind == "STRING" else "float64")

    def chunks(self, needs: Needs) -> Jobs:
        return _jobs([self._columns])


def _retyped(attribute: re.Match[str]) -> str:
    """The library knows no dates or comments here, and would cut the decimals from an integer."""
    kind = attribute[2].lower()
    plain = "string" if kind in ("date", "string") else "numeric"
    return f"@attribute {attribute[1]} {plain if kind in _ARFF_TYPES else attribute[2]}"


class Statistical(TableFormat):
    """A file from Stata, SPSS or SAS, read with ReadStat."""

    def __init__(self, content: Content, options: ReadOptions, reader: str) -> None:
        self._content, self.options, self._reader = content, options, reader
        if reader == "read_xport":
            _check_transport(content)
        _, meta = self._read(metadataonly=True)
        self._names: list[str] = meta.column_names
        self._n_rows, self.notes = meta.number_rows or 0, {}
        labels = meta.variable_value_labels if options.value_labels else {}
        labelled = ((at, labels[name]) for at, name in enumerate(self._names) if labels.get(name))
        self._labels = {at: {plain_level(k): str(t) for k, t in on.items()} for at, on in labelled}
        self.header = [tidy(name) for name in self._names]
        self.variable_labels = {tidy(n): t for n, t in meta.column_names_to_labels.items() if t}

    def _read(self, **options: Any) -> tuple[Any, Any]:
        import pyreadstat

        content, encoding = self._content, self.options.encoding
        file = str(content) if isinstance(content, Path) else io.BytesIO(content)
        if encoding:  # ReadStat wants iconv's name for it
            encoding = codecs.lookup(encoding).name.replace("iso8859", "iso-8859")
        return getattr(pyreadstat, self._reader)(file, encoding=encoding, **options)

    def _batches(self, positions: Sequence[int]) -> Iterator[dict[int, pa.Array]]:
        # Compressed files are decoded from the start for each chunk, so chunks are large.
        size, done = 16 * _CHUNK_CELLS // len(positions) + 1, 0
        names = [self._names[position] for position in positions]
        while len(frame := self._read(usecols=names, row_offset=done, row_limit=size)[0]):
            table = pa.Table.from_pandas(frame[names], preserve_index=False).combine_chunks()
            # These programs write missing text as empty text.
            cells = table.to_batches()[0].columns
            cells = [pc.if_else(pc.equal(c, ""), None, c) if is_text(c) else c for c in cells]
            yield dict(zip(positions, cells, strict=True))
            done += len(frame)
            if len(frame) < size:
                break
        if done < self._n_rows:
            raise OddsmithError(f"The file is truncated after {done:,} rows. Get the whole file.")

    def chunks(self, needs: Needs) -> Jobs:
        if not self._labels.keys().isdisjoint(needs.positions):
            _ = self._codes  # before threads ask for them
        make = self._with_labels if needs.verbatim else Chunk
        return _jobs(self._batches(needs.positions), make)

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

    def column(self, position: int, cells: pa.Array, use: Use, notes: Notes) -> Column | None:
        if position not in self._labels:
            return super().column(position, cells, use, notes)
        labels, codes = self._labels[position], self._codes[position]
        # Stata's labelled kinds of missing value come with letters as codes.
        is_word = is_text(cells)
        kept = {k for k in labels if isinstance(k, str) == is_word and self._is_data(position, k)}
        gaps = {*map(str, labels.keys() - kept), *(self.options.missing or ())}
        column = without_missing(use.converted(cells), gaps)
        if use.is_numbers or not codes & kept:
            return column
        if codes - kept and not (is_word or use.keeps_spellings):
            notes[use.name] = self._as_scale(use.name, codes, {k: labels[k] for k in sorted(kept)})
            return column
        texts = {code: labels.get(code, str(code)) for code in sorted(codes | kept)}
        counts, found = Counter(texts.values()), column.as_labels
        levels = tuple(f"{t} ({code})" if counts[t] > 1 else t for code, t in texts.items())
        place = {code: at for at, code in enumerate(texts)}
        recoded = np.array([*(place.get(code, -1) for code in found.levels), -1])
        return Labels(recoded[found.codes], levels, True, "coded")

    def _as_scale(self, name: str, codes: set[Any], labels: Mapping[Any, str]) -> Note:
        """Some codes have labels and others none. A rating with words at its ends is a number."""
        low, high, points = min(labels), max(labels), sorted({*codes, *labels})
        is_short = high - low <= _LONGEST_SCALE and all(b - a <= 2 for a, b in pairwise(points))
        is_short |= (low, high) == (0, 100)
        anchors = {points[0], (low + high) / 2, points[-1]}
        if (low, high) != (points[0], points[-1]) or not anchors.issuperset(labels) or not is_short:
            found = {code: text for code, text in labels.items() if code in codes}
            raise OddsmithError(
                f"Column {name!r} has labels for only some of its numbers: "
                f"{listing(f'{code} = {text}' for code, text in found.items())}. List those that "
                f"mean missing, as in {self.options.as_missing(*found.values())}. To use all the "
                f"numbers, use {spelled('value_labels', False)}. {as_categories(name)}"
            )
        return Note(f"{name} is a number from {low} ({labels[low]}) to {high} ({labels[high]}).")


def _check_transport(content: Content) -> None:
    """ReadStat takes a cut file for a short one, and a second table for more rows."""
    with pa.memory_map(str(content)) if isinstance(content, Path) else opened(content) as file:
        data = file.read_buffer()
        if len(data) % 80:
            raise OddsmithError("The file is truncated: its last record is cut. Get it again.")
        if len(re.findall(rb"HEADER RECORD\*{7}MEMB", memoryview(data))) > 1:
            raise OddsmithError("The file holds several tables. Export the one that you need.")
