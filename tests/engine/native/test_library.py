import os
import shutil
import subprocess
import sys

from oddsmith.engine.native import compiler


def test_a_change_to_the_sources_changes_the_name_of_the_library(tmp_path, monkeypatch):
    before = compiler.library_name("portable")
    for path in compiler.SOURCES.glob("*.[ch]"):
        shutil.copy(path, tmp_path)
    monkeypatch.setattr(compiler, "SOURCES", tmp_path)
    assert compiler.library_name("portable") == before
    with open(tmp_path / "vector.h", "a") as header:
        header.write("\n")
    assert compiler.library_name("portable") != before


def test_the_variable_chooses_the_instructions_or_is_refused():
    def run(name):
        code = "from oddsmith.engine.native import library; print(library.instructions_in_use())"
        variables = os.environ | {"ODDSMITH_INSTRUCTIONS": name}
        return subprocess.run([sys.executable, "-c", code], env=variables, capture_output=True)

    assert run("portable").stdout.strip() == b"portable"
    assert b"ODDSMITH_INSTRUCTIONS is 'avx9'" in run("avx9").stderr
