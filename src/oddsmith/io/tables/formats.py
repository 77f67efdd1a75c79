"""Recognising a file's format by its first bytes, since extensions mislead."""

from pathlib import Path

from oddsmith.io.tables.options import ReadOptions
from oddsmith.io.tables.source import Source

_READSTAT = {
    b"<stata_dta>": "read_dta",
    b"$FL2": "read_sav",
    b"$FL3": "read_sav",
    b"HEADER RECORD*******LIB": "read_xport",
    bytes(12) + b"\xc2\xea\x81\x60": "read_sas7bdat",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_source(path: Path, options: ReadOptions) -> Source:
    """Open a file with the reader for its format, importing no other."""
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(_WORKBOOKS):
        from oddsmith.io.tables.workbook import Workbook

        return Workbook(path, options)

    from oddsmith.io.tables.typed import Feather, Parquet, Statistical

    if start.startswith(b"PAR1\x15"):
        return Parquet(path)
    if start.startswith(b"ARROW1\0"):
        return Feather(path)
    reader = next((name for magic, name in _READSTAT.items() if start.startswith(magic)), None)
    # Stata before version 13 has no signature, only a version, a byte order and a file type.
    if reader or start[1:3] in (b"\x01\x01", b"\x02\x01"):
        return Statistical(path, options, reader or "read_dta")

    from oddsmith.io.tables.delimited import Delimited

    return Delimited(path, options)
