"""Turning a file's bytes into text."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO

import pyarrow as pa

from oddsmith.errors import OddsmithError
from oddsmith.io.tables.read_options import Note, spelled
from oddsmith.io.tables.table_format import Content, opened

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\x28\xb5\x2f\xfd": "zstd"}
_UNICODE = ["utf-8", "utf-16", "utf-16-le", "utf-16-be"]
_LEGACY = ["cp1250", "cp1251", "cp1252", "cp1253", "cp932", "cp949", "gb18030"]
_SAMPLE_BYTES = 1 << 18


class EncodedText:
    def __init__(self, content: Content, start: bytes, encoding: str | None) -> None:
        packings = (kind for magic, kind in _COMPRESSIONS.items() if re.match(magic, start))
        self._content, self._packing = content, next(packings, None)
        self._encoding = codecs.lookup(encoding or self._detected()).name.removesuffix("-sig")
        self.is_utf8 = self._encoding == "utf-8"
        self.notes: dict[str, Note] = {}
        if not encoding and self._encoding not in _UNICODE:
            other = spelled("encoding", "cp1250" if self._encoding == "cp1252" else "cp1252")
            said = f"The text is not UTF-8, and was read as {self._encoding}. If letters look wrong"
            self.notes["encoding"] = Note(f"{said}, name its encoding, as in {other}.")

    def open(self, encoding: str | None = None) -> IO[str]:
        # A bad byte matters only in a column that is used, which then refuses its stand-in.
        return io.TextIOWrapper(self._bytes(), encoding or self._encoding, "replace", newline="")

    def pieces(self, first_line: int, size: int) -> Iterator[bytes]:
        """Yield the text from a line on, as UTF-8, which is never decoded on the way."""
        with self.open("latin-1" if self.is_utf8 else None) as text, self._bytes() as file:
            file.read(sum(map(len, islice(text, first_line - 1))))
            read = file.read if self.is_utf8 else lambda size: text.read(size).encode()
            yield read(size).removeprefix(codecs.BOM_UTF8)
            yield from iter(lambda: read(size), b"")

    def _bytes(self) -> pa.NativeFile:
        return pa.input_stream(opened(self._content), compression=self._packing)

    def _detected(self) -> str:
        """Ask chardet about the first stretch of the file that is not plain ASCII."""
        with self._bytes() as file:
            blocks = iter(lambda: file.read(_SAMPLE_BYTES), b"")
            sample = next((b for b in blocks if not b.isascii() or b"\0" in b.rstrip(b"\0")), None)
            if sample is None:
                return "utf-8"
            sample += file.read(_SAMPLE_BYTES).partition(b"\n")[0]
        if sample.rstrip(b"\0").count(0) < 3:  # so it is no UTF-16
            # chardet judges by the frequencies of letters, which a table's numbers would drown.
            cells = dict.fromkeys(re.split(rb"[\0-\x1f,;]", sample))
            sample = b"\n".join(cell for cell in cells if not cell.isascii()) + b"\n"
        import chardet

        found = chardet.detect(sample, include_encodings=[*_UNICODE, "utf-8-sig", *_LEGACY])
        if found["encoding"] is None:
            raise OddsmithError(
                "The file is neither a known table format nor text in a known encoding. "
                f"If it is text, name its encoding, as in {spelled('encoding', 'utf-8')}."
            )
        return found["encoding"]
