from tests.test_docs import BLOCK, ROOT


def test_the_page_shows_the_tables_that_its_code_prints(tmp_path, monkeypatch, capsys):
    page, namespace = (ROOT / "docs" / "heart-analysis.md").read_text("utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for _, code in BLOCK.findall(page)[:2]:
        exec(
            code.replace('"examples/heart.csv"', repr(str(ROOT / "examples/heart.csv"))), namespace
        )
        rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        assert rows and "\n".join(rows) in page
