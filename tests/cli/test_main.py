"""The command as a process: its standard output, its signals and its arguments."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import pytest

import oddsmith as om
from oddsmith.cli.main import main

HEART = Path(__file__).parents[2] / "examples" / "heart.csv"
COMMAND = [sys.executable, "-m", "oddsmith"]

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


@posix_only
@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_a_full_standard_output_is_an_error(unbuffered, tmp_path):
    import resource

    with (tmp_path / "out").open("w") as out:
        done = subprocess.run(
            [*COMMAND, "linear", HEART, "age ~ sex", "--json"],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        )
    assert done.returncode == 1
    assert done.stderr == "Error: Cannot write to standard output: File too large.\n"


@posix_only
def test_termination_leaves_neither_the_input_nor_half_the_output(tmp_path):
    om.linear("age ~ rest_bp", HEART).save(tmp_path / "model.json")
    (scratch := tmp_path / "scratch").mkdir()
    command = [*COMMAND, "predict", tmp_path / "model.json", "-", "-o", scratch / "out.xlsx"]
    job = subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | {"TMPDIR": scratch})
    job.stdin.write(b"rest_bp\n" + b"120\n" * 900_000)
    job.stdin.close()
    while job.poll() is None and not list(scratch.glob("oddsmith-*/*")):
        time.sleep(0.01)
    job.terminate()
    assert job.wait() == 143
    assert not list(scratch.iterdir())


@posix_only
def test_termination_acts_at_once_while_the_input_is_awaited():
    with subprocess.Popen([*COMMAND, "linear", "-", "y ~ x"], stdin=subprocess.PIPE) as job:
        job.stdin.write(b"x,y\n" + b"1,2\n3,5\n" * 500_000)
        job.stdin.flush()
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM


def test_a_character_that_the_console_lacks_is_spelled_out():
    done = subprocess.run(
        [*COMMAND, "linear", "-", "y ~ g"],
        input="g,y\nBern,1\nGdańsk,2\nBern,2\nGdańsk,4\n".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert rb"Gda\u0144sk" in done.stdout


def test_windows_does_not_expand_a_quoted_glob(monkeypatch):
    given = {}
    monkeypatch.setattr(click.Group, "main", lambda *_, **settings: given.update(settings))
    main.main()
    assert given == {"windows_expand_args": False}
