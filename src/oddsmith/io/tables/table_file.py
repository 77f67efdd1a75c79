"""A table in a file, read on demand."""

import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cached_property
from itertools import islice
from pathlib import Path

import pyarrow as pa

from oddsmith.engine.data.threads import available_cores
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.io.tables.columns import ColumnReader, Piece
from oddsmith.io.tables.failures import naming, reading
from oddsmith.io.tables.formats import open_source
from oddsmith.io.tables.layout import filled_cells
from oddsmith.io.tables.options import ReadOptions
from oddsmith.io.tables.source import Chunk, Dialect, Source
from oddsmith.io.tables.subtotals import refuse_subtotals
from oddsmith.io.tables.totals import TotalsWatch

Levels = Mapping[str, Sequence[str]]


def open_table(
    source: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    skip_rows: int | Iterable[int] | None = None,
    missing: str | float | Iterable[str | float] | None = None,
    merge_labels: bool = False,
    value_labels: bool = True,
) -> "TableFile":
    """Name a table file and say how to read it. Pass the result wherever `data` goes.

    A plain path does as well, unless a message asks for one of these options.

    Args:
        source: A CSV, TSV, Excel, OpenDocument, Parquet, Feather, Stata, SPSS or SAS file.
            Text may be compressed. `"-"` is standard input.
        sep: The character between cells.
        decimal: `"."` or `","`. The other mark then separates thousands.
        encoding: Needed only for text that is not UTF-8, UTF-16 or Windows-1252.
        sheet: A sheet's name, or its number from 1.
        header: The line or row that holds the column names, counted from 1 as an editor does.
        skip_rows: Lines or rows to leave out, counted likewise. Giving any, or `[]`, says that
            the others are data, even if they look like units or totals.
        missing: Further values that mean missing, in any column. Giving any, or `""`, says that
            `NA` among labels is a label unless it is listed.
        merge_labels: Read `Male`, `male` and `male.` as one label, in its commonest spelling.
        value_labels: If false, read the codes of labelled Stata and SPSS variables.
    """
    if isinstance(missing, str | int | float):
        missing = [missing]
    if skip_rows is not None and not isinstance(skip_rows, Iterable):
        skip_rows = [skip_rows]
    options = ReadOptions(
        sep={"\\t": "\t", "tab": "\t", "space": " "}.get(sep or "", sep),
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        header=header,
        skip_rows=None if skip_rows is None else frozenset(skip_rows),
        missing=None if missing is None else frozenset(str(value).strip() for value in missing),
        merge_labels=merge_labels,
        value_labels=value_labels,
    )
    return TableFile(Path(os.path.expanduser(source)), options)


class TableFile:
    """A table in a file, as `open_table` returns it. Nothing is read until it is needed."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options

    def __repr__(self) -> str:
        return f"TableFile({str(self.path)!r})"

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the columns, trimmed. Columns without a name are left out."""
        return tuple(name for name in self._source.header if name)

    @cached_property
    def empty_names(self) -> frozenset[str]:
        """The named columns that have no value in any row."""
        header = self._source.header
        empty = [p for p, name in enumerate(header) if name and p not in self._source.seen_filled]
        has_rows = False
        for chunk in self._chunks(empty) if empty else ():
            has_rows = True
            empty = [p for p in empty if not filled_cells(chunk.columns[p]).any()]
            if not empty:
                break
        return frozenset(header[position] for position in empty if has_rows)

    @property
    def dialect(self) -> Dialect:
        """The CSV conventions to follow in writing these rows out again."""
        return self._source.dialect

    def read(
        self, columns: Sequence[str], *, labels: Collection[str] = (), levels: Levels | None = None
    ) -> pa.Table:
        """Read columns as float64, bool or dictionaries of strings, with null for missing.

        Args:
            columns: Members of `names`. No other column can cause a refusal.
            labels: Columns known to be categories. They may mix words and numbers, hold dates,
                or have labels that differ only in case. If all are numbers they stay numbers.
            levels: The text levels that a model knows, by column. Such a column always comes
                back as text, with other spellings of a level changed to the model's.
        """
        readers = self._readers(columns, labels, levels)
        pieces, last = [], None
        for chunk, taken, _ in self._surveyed(readers, list(readers)):
            last = chunk
            pieces.append(taken)
        if last is None:
            return pa.table({name: pa.array([], pa.float64()) for name in columns})
        totals = self._totals_watch()
        with naming(self.path):
            if totals:
                totals.check_caption(last)
            pieces.reverse()  # so that each piece can be freed once it is converted
            tables = [_finish(readers, pieces.pop(), totals) for _ in range(len(pieces))]
            if totals:
                totals.check_sums(last, tables[0].column_names)
        return pa.concat_tables(tables).unify_dictionaries()

    def batches(
        self, columns: Sequence[str], *, labels: Collection[str] = (), levels: Levels | None = None
    ) -> Iterator[pa.Table]:
        """Yield what `read` returns, a few megabytes of the file at a time.

        Each batch has its own dictionary. If the first leaves a type open, as numbers in a `labels`
        column do, that column is first surveyed to the end. Only `true` and `false` are taken on
        trust: a later word turns the batches from there on into labels. A refusal comes when its
        cause is reached.
        """
        return (table for _, table in self._stream(self._readers(columns, labels, levels), ()))

    def batches_with_cells(
        self, columns: Sequence[str], *, labels: Collection[str] = (), levels: Levels | None = None
    ) -> Iterator[tuple[pa.Table, pa.Table]]:
        """Yield each batch with all the cells of its rows, just as the file has them."""
        header = self._source.header
        unnamed = self._unnamed_with_values()
        positions = [p for p, name in enumerate(header) if name or p in unnamed]
        for chunk, table in self._stream(self._readers(columns, labels, levels), positions):
            yield (
                table,
                pa.table([chunk.columns[p] for p in positions], [header[p] for p in positions]),
            )

    def _unnamed_with_values(self) -> set[int]:
        unnamed = [position for position, name in enumerate(self._source.header) if not name]
        first = islice(self._chunks(unnamed), 1 if unnamed else 0)
        return {p for chunk in first for p in unnamed if filled_cells(chunk.columns[p]).any()}

    def _stream(
        self, readers: dict[int, ColumnReader], also: Sequence[int]
    ) -> Iterator[tuple[Chunk, pa.Table]]:
        totals = self._totals_watch()
        surveyed = self._surveyed(readers, sorted({*readers, *also}))
        for index, (chunk, pieces, is_last) in enumerate(surveyed):
            if index == 0 and not is_last:
                self._settle_types(readers)
            with naming(self.path):
                if totals and is_last:
                    totals.check_caption(chunk)
                table = _finish(readers, pieces, totals)
                if totals and is_last:
                    totals.check_sums(chunk, table.column_names)
            yield chunk, table

    def _surveyed(
        self, readers: Mapping[int, ColumnReader], positions: Sequence[int]
    ) -> Iterator[tuple[Chunk, list[Piece], bool]]:
        """Yield each chunk, its pieces and whether it is the last, parsing the next meanwhile."""
        chunks = self._chunks(positions)
        chunk = next(chunks, None)
        if chunk is not None and self._may_have_totals:
            with naming(self.path):
                refuse_subtotals(self._source, chunk)
        with ThreadPoolExecutor(available_cores()) as pool:
            while chunk is not None:
                jobs = [
                    pool.submit(r.take, chunk.columns[p], chunk.rows) for p, r in readers.items()
                ]
                following = next(chunks, None)
                with naming(self.path):
                    pieces = [job.result() for job in jobs]
                yield chunk, pieces, following is None
                chunk = following

    def _settle_types(self, readers: Mapping[int, ColumnReader]) -> None:
        """Look ahead for as long as some column's type could still change."""
        chunks = self._chunks([p for p, reader in readers.items() if reader.is_provisional])
        while readers := {p: reader for p, reader in readers.items() if reader.is_provisional}:
            chunk = next(chunks, None)
            if chunk is None:
                return
            for position, reader in readers.items():
                reader.take(chunk.columns[position], chunk.rows)

    def _readers(
        self, columns: Sequence[str], labels: Collection[str], levels: Levels | None
    ) -> dict[int, ColumnReader]:
        source, readers = self._source, {}
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(source.header):
            positions.setdefault(name, []).append(position)
        with naming(self.path):
            for name in columns:
                if name not in positions:
                    raise OddsmithError(
                        f"There is no column {name!r}.{suggestion(name, self.names)}"
                    )
                if len(positions[name]) > 1:
                    places = " and ".join(str(position + 1) for position in positions[name])
                    raise OddsmithError(
                        f"Columns {places} are each named {name!r}. Give them different names."
                    )
                readers[positions[name][0]] = ColumnReader(
                    name,
                    source,
                    self.options,
                    as_labels=name in labels,
                    levels=(levels or {}).get(name),
                )
        return readers

    @property
    def _may_have_totals(self) -> bool:
        return self._source.hand_made and self.options.skip_rows is None

    def _totals_watch(self) -> TotalsWatch | None:
        return TotalsWatch(self._source) if self._may_have_totals else None

    def _chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        source = self._source
        with reading(self.path):
            yield from source.chunks(positions or [0])

    @cached_property
    def _source(self) -> Source:
        with reading(self.path):
            return open_source(self._rereadable_path(), self.options)

    def _rereadable_path(self) -> Path:
        """Return the path, or that of a temporary copy if the data comes through a pipe."""
        is_stdin = str(self.path) == "-"
        if not is_stdin and self.path.is_file():
            return self.path
        if not is_stdin and not self.path.exists():
            beside = os.listdir(self.path.parent) if self.path.parent.is_dir() else []
            raise OddsmithError(f"There is no such file.{suggestion(self.path.name, beside)}")
        with (
            nullcontext(sys.stdin.buffer) if is_stdin else self.path.open("rb") as stream,
            tempfile.NamedTemporaryFile(prefix="oddsmith-", delete=False) as copy,
        ):
            weakref.finalize(self, os.unlink, copy.name)
            shutil.copyfileobj(stream, copy)
        return Path(copy.name)


def _finish(
    readers: Mapping[int, ColumnReader], pieces: Sequence[Piece], totals: TotalsWatch | None
) -> pa.Table:
    for reader in readers.values():
        reader.check()
    columns = {r.name: r.finish(piece) for r, piece in zip(readers.values(), pieces, strict=True)}
    if totals:
        totals.add(list(columns.values()))
    return pa.table(columns)
