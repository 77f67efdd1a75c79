"""Run the examples of the manual: each page in order, in a folder that holds the heart data."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from oddsmith.cli.main import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for arguments in re.findall(
            r"(?:^|/bin/)oddsmith (.*)", code.replace("\\\n", ""), re.MULTILINE
        ):
            result = CliRunner().invoke(main, shlex.split(arguments, comments=True))
            assert result.exit_code == 0, f"oddsmith {arguments}\n{result.output}"
