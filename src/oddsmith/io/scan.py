"""Reading the wanted columns of one or more files: chunks on threads, then one verdict for each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from oddsmith.design import limits
from oddsmith.design.columns import Column, Labels, Numbers, Unusable, without_missing
from oddsmith.design.frame import Frame
from oddsmith.design.joining import KindsSeen, kinds_in, with_text_levels
from oddsmith.design.names import match_names
from oddsmith.engine.data.threads import available_cores, in_order
from oddsmith.engine.native.csv_numbers import PlainNumbers
from oddsmith.io.tables.layout import without_notes
from oddsmith.io.tables.read_options import Notes, ReadOptions
from oddsmith.io.tables.table_file import TableFile
from oddsmith.io.tables.table_format import Chunk, Habits, Needs
from oddsmith.io.tables.text_columns import Evidence, TextCells
from oddsmith.io.tables.totals import Suspects, refuse_totals
from oddsmith.io.tables.verdicts import ColumnJudge, Verdict
from oddsmith.io.wanted import Use, Wanted

_MOST_THREADS = 8  # each holds a few chunks

Places = Mapping[str, int | str]  # of each wanted column: its position, or its constant's name


@dataclass
class Findings:
    """What the chunks so far show. Those of different threads or machines add up."""

    evidence: dict[str, Evidence] = field(default_factory=dict)  # of the text columns
    kinds: KindsSeen = field(default_factory=KindsSeen)  # of the others
    notes: Notes = field(default_factory=dict)
    variable_labels: dict[str, str] = field(default_factory=dict)

    def add(self, later: "Findings") -> None:
        for name, evidence in later.evidence.items():
            self.evidence.setdefault(name, Evidence()).add(evidence)
        for name, places in later.kinds.places.items():
            for kind, place in places.items():
                self.kinds.add({name: kind}, place)
        self.notes.update({topic: n for topic, n in later.notes.items() if topic not in self.notes})
        self.variable_labels |= later.variable_labels

    def settled(self, wanted: Wanted, options: ReadOptions) -> Callable[[Frame], Frame]:
        """Decide what the text means. The result turns a frame as scanned into a finished one."""
        gap_words = {word for evidence in self.evidence.values() for word in evidence.gap_words}
        verdicts = {
            name: ColumnJudge(wanted.use(name), evidence, options, gap_words, self.notes).verdict()
            for name, evidence in self.evidence.items()
        }
        for name, verdict in verdicts.items():
            evidence = self.evidence[name]
            has_values = evidence.n_numbers or verdict.kind != "numbers"
            if isinstance(verdict.kind, Unusable):
                self.kinds.places.pop(name, None)
            elif name in self.kinds.places and has_values:
                cell = next(chain(evidence.first.values(), evidence.cells.values()))
                self.kinds.add({name: verdict.kind}, cell.habits.file)
        return partial(_finished, verdicts, self.kinds.mixed(wanted.may_be_mixed))


def _finished(verdicts: Mapping[str, Verdict], mixed: Sequence[str], frame: Frame) -> Frame:
    frame = frame.with_columns({name: v.applied(frame[name]) for name, v in verdicts.items()})
    return with_text_levels(mixed, frame)


@dataclass(frozen=True)
class FileScan:
    """One pass over a file. `constants` are further columns, given by folders like `year=2020`."""

    file: TableFile
    wanted: Wanted
    findings: Findings  # is added to
    constants: Mapping[str, str | None] = field(default_factory=dict)
    verbatim: bool = False  # whether every column is needed, as the file has it
    as_lines: bool = False  # whether whole lines of CSV will do for that

    def __iter__(self) -> Iterator[tuple[Frame, Chunk]]:
        source, suspects = self.file.format, Suspects()
        # Giving `skip_rows` says that the other rows are data.
        habits = source.habits if source.options.skip_rows is None else None
        with self.file.reading():
            places = self._places()
            positions = {at for at in places.values() if isinstance(at, int)}
            positions.update(habits.captioned if habits else ())
            read_at = range(len(source.header)) if self.verbatim else sorted(positions) or [0]
            numbers = PlainNumbers()
            jobs = source.chunks(Needs(read_at, self.verbatim, self.as_lines, numbers))
            first = list(islice(jobs, 2))
            is_work = first[1:] and not source.has_only_numbers(read_at)
            threads = min(available_cores(), _MOST_THREADS) if is_work else 1
            read = partial(self._read, places, habits)
            later = in_order(read, chain(first[1:], jobs), threads)
            for count, (frame, chunk, found, seen) in enumerate(chain(map(read, first[:1]), later)):
                if count == 0 and first[1:] and source.habits and self.as_lines == self.verbatim:
                    self._expect(numbers, places, found, source.habits)
                self.findings.add(found)
                suspects.add(seen)
                if frame.n_rows:
                    yield frame, chunk
            if habits and habits.numeric and (rows := suspects.rows()):
                chunks = (job() for job in source.chunks(Needs(habits.numeric)))
                refuse_totals(rows, (chunk for chunk in chunks if len(chunk.rows)), habits)
        labels = {n: source.variable_labels.get(s) for n, s in self.wanted.spellings.items()}
        known = {name: label for name, label in labels.items() if label}
        self.findings.add(Findings(notes=dict(source.notes), variable_labels=known))

    def _expect(self, plain: PlainNumbers, places: Places, found: Findings, habits: Habits) -> None:
        """Where the first chunk settles the notation, further plain numbers add no evidence."""
        plain.mark = mark = self.file.options.decimal or habits.usual_mark
        plain.has_na = "na" in habits.gap_words
        uses = Counter(places.values())
        for name, evidence in found.evidence.items():
            at, sorts = places[name], evidence.first.keys()
            is_plain = "plain" in sorts and not self.wanted.use(name).keeps_spellings
            if is_plain and isinstance(at, int) and uses[at] == 1:
                # Fixed decimals such as 1.250 may never show their mark, but the file's others do.
                is_usual = mark in habits.marks and mark not in habits.doubtful
                plain.has_decimals[at] = mark in sorts or (is_usual and f"two-way {mark}" in sorts)

    def _places(self) -> dict[str, int | str]:
        """The position of each wanted column in the file, or its name among the constants."""
        names, header = self.file.names, self.file.format.header
        place_of: dict[str, int | str] = {name: name for name in self.constants}
        place_of |= {name: position for position, name in enumerate(header)}
        available = [*names, *(name for name in self.constants if name not in names)]
        own = match_names(self.wanted.spellings.values(), available)
        return {name: place_of[own[theirs]] for name, theirs in self.wanted.spellings.items()}

    def _read(
        self, places: Places, habits: Habits | None, job: Callable[[], Chunk]
    ) -> tuple[Frame, Chunk, Findings, Suspects]:
        source, chunk = self.file.format, job()
        if source.habits and chunk.is_last and len(chunk.rows):
            known = {level for levels in self.wanted.levels.values() for level in levels}
            chunk = without_notes(chunk, source.habits, known)
        found, n_rows = Findings(notes=dict(chunk.notes)), len(chunk.rows)
        if not n_rows:
            return Frame({}, range(0)), chunk, found, Suspects()
        own, columns = (source.habits or Habits())._replace(file=self.file.title), {}
        for name, at in places.items():
            use = self.wanted.use(name)
            cells, column = self._typed(chunk, at, use, found.notes)
            so_far = self.findings.evidence.get(name)
            if use.is_swept and so_far and len(so_far.counts) > 2 * limits.COLUMNS:
                column = Unusable.KEYS.column(n_rows)  # more of them would only take memory
            elif column is None:
                use = use if source.habits or isinstance(at, str) else use._replace(is_labels=True)
                text = TextCells(cells, chunk.rows, own, source.options)
                column, found.evidence[name] = text.read(use)
                if isinstance(column, Numbers):
                    column = without_missing(column, source.options.missing)
            else:
                found.kinds.add(kinds_in(Frame({name: column}, range(n_rows))), own.file)
            columns[name] = column
        by_position = {at: columns[name] for name, at in places.items() if isinstance(at, int)}
        suspects = Suspects.of(chunk, habits, by_position) if habits else Suspects()
        return Frame(columns, range(n_rows)), chunk, found, suspects

    def _typed(
        self, chunk: Chunk, at: int | str, use: Use, notes: Notes
    ) -> tuple[pa.Array, Column | None]:
        source = self.file.format
        if isinstance(at, int):
            return chunk.columns[at], source.column(at, chunk.columns[at], use, notes)
        text, n_rows = self.constants[at], len(chunk.rows)
        cells = pa.repeat(pa.scalar(text, pa.string()), n_rows)
        if at not in source.text_elsewhere:
            return cells, None
        labels = Labels(np.zeros(n_rows, np.int8), (), True, "sorted").renamed([text])
        return cells, without_missing(labels, source.options.missing)
