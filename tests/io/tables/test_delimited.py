import bz2
import gzip
import io
import re
import sys
import unicodedata
from functools import partial

import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.tables import open_table


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def insert(index, line):
    return lambda text: "\n".join([*text.splitlines()[:index], line, *text.splitlines()[index:]])


def european(text):
    return text.replace(",", ";").replace(".", ",")


def as_r_writes(sep, text):
    def quoted(cell):
        return "NA" if not cell else cell if cell[0].isdigit() else f'"{cell}"'

    rows = [sep.join(map(quoted, line.split(","))) for line in text.splitlines()]
    return "".join(f'"{at}"{sep}' * bool(at) + row + "\n" for at, row in enumerate(rows))


SAME_TABLE = {
    "plain": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": european,
    "quoted decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned": each_line(lambda line: "  ".join(cell or "NA" for cell in line.split(","))),
    "sep line": lambda text: "sep=;\r\n" + european(text),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows lines": lambda text: text.replace("\n", "\r\n"),
    "old mac lines": lambda text: text.replace("\n", "\r"),
    "doubled returns": lambda text: text.replace("\n", "\r\r\n"),
    "no last line end": str.rstrip,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "bzip2 at level 1": lambda text: bz2.compress(text.encode(), 1),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "units": insert(1, "years,,,mmHg,mg/dl" + "," * 9),
    "markdown rule": insert(1, ",".join(["---"] * 14)),
    "surveymonkey": insert(1, "Open-Ended Response,Response,Response" + "," * 11),
    "qualtrics": lambda text: insert(1, ",".join(f"What is no. {k}?" for k in range(14)))(
        insert(1, ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(14)))(text)
    ),
    **{f"write.table with {sep!r}": partial(as_r_writes, sep) for sep in " ,;\t:"},
    "title": lambda text: "Heart study, Cleveland\n\n" + text,
    "commas in the notes": lambda text: "Heart, 1988\nCleveland, Ohio\nA, B\n" + european(text),
    "padded title": lambda text: "Heart study" + "," * 13 + "\n" + "," * 13 + "\n" + text,
    "title over two lines": lambda text: '"Heart\nstudy"\r\n\r\n' + text,
    "export notes": lambda text: "Exported:,2024-03-01\nRows:,303\n# by the clinic\n" + text,
    "group names": lambda text: ",".join(["Patient"] * 2 + ["Tests"] * 12) + "\n" + text,
    "notes below": lambda text: text + "\nSource: the clinic's own records\n",
    "code fence": lambda text: f"```csv\n{text}```\n",
    "empty row": insert(5, ""),
    "row of spaces": insert(5, "   "),
    "row of separators": insert(5, "," * 13),
    "empty columns": each_line(lambda line: f",{line},,"),
    "separator after data only": lambda t: t.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after header only": lambda text: text.replace("\n", ",\n", 1),
    "row names": lambda text: "".join(
        f"{i or ''},{line}\n" for i, line in enumerate(text.splitlines())
    ),
    "row names without a header cell": lambda text: "".join(
        (f"{i}," * bool(i) + line + "\n").replace(",", "\t")
        for i, line in enumerate(text.splitlines())
    ),
    "spaces": lambda text: text.replace(",", " \xa0, "),
    "all quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted after spaces": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
}


@pytest.mark.parametrize("block_bytes", [5000, 1 << 20])
@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_clean_table(
    form, block_bytes, table_of, heart_text, heart_columns, read, monkeypatch
):
    monkeypatch.setattr("oddsmith.io.tables.delimited.BLOCK_BYTES", block_bytes)
    table = table_of(SAME_TABLE[form](heart_text))
    assert table.names == tuple(heart_columns)
    assert read(table) == heart_columns


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("n_rows", [1, 2, 50])
def test_accents_survive_each_encoding(encoding, n_rows, table_of, read):
    table = table_of(("âge;ville\n" + "30;Orléans\n" * n_rows).encode(encoding))
    assert read(table) == {
        "âge": [30] * n_rows,
        "ville": ["Orléans"] * n_rows,
    }


@pytest.mark.parametrize("label", ["58 ℃ № 7", "**½** ¿¡ §§ ±±", "踞贝秆傍", "👩‍💻 ✅", "a\0b"])
def test_odd_but_valid_utf8_is_read(label, table_of, read):
    assert read(table_of(f"g\n{label}\n"), "g")["g"] == [label]


def test_the_first_accent_may_come_late(table_of, read):
    table = table_of(("x,g\n" + "1,Paris\n" * 200_000 + "2,Orléans\n").encode("cp1252"))
    assert read(table, "g")["g"][-1] == "Orléans"


def test_decomposed_accents_are_composed(table_of, read):
    apart = unicodedata.normalize("NFD", "é")
    table = table_of(f"caf{apart},x\nth{apart},1\nthé,2\n")
    assert read(table, "café")["café"] == ["thé", "thé"]


def test_another_encoding_can_be_named(table_of, read):
    table = table_of("g,x\nшлюз,1\n".encode("cp1251"), encoding="cp1251")
    assert read(table, "g")["g"] == ["шлюз"]


def test_bad_bytes_matter_only_in_a_used_column(table_of, read):
    table = table_of(b"x,g\n1,a\n2,\xff\n", encoding="utf-8")
    assert read(table, "x")["x"] == [1, 2]
    with pytest.raises(OddsmithError, match=r"'g'.*line 3.*--encoding"):
        read(table, "g")


def test_standard_input_can_be_read_twice(monkeypatch, heart_text, heart_columns, read):
    piped = io.BytesIO(gzip.compress(heart_text.encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    table = open_table("-")
    for name in ("age", "sex"):
        assert read(table, name)[name] == heart_columns[name]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n2\n", {"x": [1, 2]}),
        ("x,g\n1,a", {"x": [1], "g": ["a"]}),
        ("x,g,z\n,a,\n", {"x": [None], "g": ["a"], "z": [None]}),
        ("x,g\n", {"x": [], "g": []}),
        ("g,h\na,b\n\nc,d\n", {"g": ["a", "c"], "h": ["b", "d"]}),
        ("0,1,y\n5,6,7\n8,9,1\n", {"0": [5, 8], "1": [6, 9], "y": [7, 1]}),
        ("id,2019,2020\n1,6,7\n2,9,1\n", {"id": [1, 2], "2019": [6, 9], "2020": [7, 1]}),
        ("By,Ann\n\nx,y\n1,2\n3,4\n5,6\n", {"x": [1, 3, 5], "y": [2, 4, 6]}),
        ('"max\nrate",y\n1,2\n', {"max rate": [1], "y": [2]}),
        ('x,g\n1,"a, ""b""\nc"\n', {"x": [1], "g": ['a, "b"\nc']}),
        ("a,b\n-,-\n+,+\n", {"a": ["-", "+"], "b": ["-", "+"]}),
        ("x;y\n1,5;2,5\n", {"x": [1.5], "y": [2.5]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
    ],
)
def test_small_tables(text, expected, table_of, read):
    table = table_of(text)
    assert read(table) == expected


def test_messages_count_lines_as_an_editor_does(table_of, read):
    table = table_of('Title\n\nx,note\n1,"two\nlines"\n\n2,\n3,\noops,\n')
    with pytest.raises(OddsmithError, match="'oops' on line 9"):
        read(table, "x")


def test_a_long_line_is_refused_and_can_be_skipped(table_of, small_chunks, read):
    text = "x,g\n" + "1,a\n" * 3000 + "2,b,c\n3,d\n"
    with pytest.raises(OddsmithError, match=r"Line 3002 has 3 cells.*--skip-rows 3002"):
        read(table_of(text), "x")
    assert read(table_of(text, skip_rows=3002), "x")["x"] == [1] * 3000 + [3]


def test_a_late_short_line_loses_and_repeats_no_row(table_of, small_chunks, read):
    lines = [f"{i},a,1" for i in range(3000)]
    lines[10] += "\n\n,,"
    lines[2000] = "2000,a"
    found = read(table_of("\n".join(["x,g,z", *lines])), "x", "z")
    assert "Line 2004 has 2 cells" in found.notes
    assert found["x"] == list(range(3000))
    assert found["z"].count(None) == 1


def test_a_long_cell_in_an_unused_column_is_no_obstacle(table_of, read):
    assert len(read(table_of(f"x,note\n1,{'n' * 200_000}\n2,\n"), "x")["x"]) == 2


def test_a_stray_quote_cannot_swallow_rows(table_of, heart_text, read):
    with pytest.raises(OddsmithError, match="quote opened on line 2"):
        read(table_of(heart_text.replace("fixed,no", 'fixed,"no', 1)), "age")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"63.0,1.0,?\n67.0,1.0,3.0\n", "no header"),
        (b"A11,6,1\nA12,48,2\nA11,12,1\n", "no header"),
        (b"p,x,s\ne,x,y\np,b,s\n", "no header"),
        (b"x,y,z\n1,2,3\n4,5", "truncated"),
        (b'x,y\n1,"a"\n2,"b', "line 3.*truncated"),
        (b" \n,,\n", "empty"),
        (gzip.compress(b"x,y\n" * 99, mtime=0)[:20], "cannot be read"),
        (b"PK\x03\x04 no workbook", "cannot be read"),
        (b"PAR1\x15 no table", "cannot be read"),
        (bytes(range(256)) * 9, "neither a known table format nor text"),
    ],
)
def test_files_that_hold_no_table(content, message, table_of, read):
    with pytest.raises(OddsmithError, match=f"data.csv: .*{message}"):
        read(table_of(content), "x")


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("cp1250", ["Plzeň", "Třebíč"]),
        ("cp932", ["東京", "大阪"]),
    ],
)
def test_a_legacy_encoding_is_a_guess_that_is_named(encoding, labels, table_of, read):
    found = read(table_of("\n".join(["g,x", *(f"{g},1.5" for g in labels * 50)]).encode(encoding)))
    assert found["g"][:2] == labels
    assert re.search(f"(?i)read as .*{encoding[2:]}.*--encoding", found.notes)


@pytest.mark.parametrize("padding", range(262_130, 262_140))
def test_utf8_is_known_wherever_its_first_accent_falls(padding, table_of, read):
    found = read(table_of(f"n,g\n{'n' * padding},a\nn,€é\n"), "g")
    assert (found["g"], found.notes) == (["a", "€é"], "")


def test_names_are_given_to_a_file_without_a_header(table_of, read):
    expected = {"g": ["A11", "A12", "A11"], "x": [None, 48, 12], "y": [1, 2, 1]}
    text = "A11,,1\nA12,48,2\nA11,12,1\n"
    assert read(table_of(text, names=["g", "x", "y"])) == expected
    assert read(table_of("a,b,c\n" + text, names="g,x,y", header=1)) == expected
    for names in ("g,x", "g,x,y,z"):
        with pytest.raises(OddsmithError, match="but the lines have 3 cells"):
            read(table_of(text, names=names))


def test_r_escapes_quotes_with_a_backslash(table_of, read):
    text = '"g" "x"\n"1" "say \\"a b\\", c" 1\n"2" "d" 2\n'
    assert read(table_of(text)) == {"g": ['say "a b", c', "d"], "x": [1, 2]}


def test_blocks_never_end_inside_a_quoted_cell(table_of, read, small_chunks):
    notes = [f'{"w" * (k % 37)}\r\n""{k}""\r\nend' if k % 3 else "" for k in range(2000)]
    lines = [f'{k},5" tall,"{note}"\r\n' for k, note in enumerate(notes)]
    found = read(table_of("".join(["x,size,note\r\n", *lines])), labels=["note"])
    assert found["x"] == list(range(2000))
    assert found["note"] == [note.replace('""', '"').strip() or None for note in notes]
