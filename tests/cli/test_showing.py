import html
import re
import shlex
import shutil

import pytest
from click.testing import CliRunner

from oddsmith.cli.main import main
from oddsmith.report.plots.plot import Plot


@pytest.fixture
def data(heart_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return str(shutil.copy(heart_path, tmp_path / "my heart.csv"))


def test_plots_are_written_in_each_format(data, tmp_path):
    plots = ["--plot", "odds-ratios", "a.png", "--plot", "boundary:age, rest_bp", "b.svg"]
    plots += ["--select", "aic", "--plot", "terms", "c.PDF"]
    result = CliRunner().invoke(main, ["logistic", data, "disease ~ age + rest_bp", *plots])

    assert result.exit_code == 0, result.stderr
    for name, start in {"a.png": b"\x89PNG", "b.svg": b"<?xml", "c.PDF": b"%PDF"}.items():
        assert (tmp_path / name).read_bytes().startswith(start)


def test_the_reports_command_has_no_folder_and_runs_again(data, tmp_path, monkeypatch):
    monkeypatch.setattr(Plot, "svg", lambda plot: b"")
    flags = ["--select", "bic", "--keep", "age", "--skip-rows", "5,6", "--no-value-labels"]
    flags += ["--per", "age=10", f"--export=vif={tmp_path / 'vif.csv'}", "--export", "main.md"]
    flags += ["--level", "0.9", "--threshold", "0.3", "--plot", "roc", str(tmp_path / "roc.png")]
    outputs = ["--report", str(tmp_path / "r.html"), "--save", str(tmp_path / "m.json")]
    first = CliRunner().invoke(
        main, ["logistic", data, "disease ~ sex/age + age", *flags, *outputs]
    )

    page = (tmp_path / "r.html").read_text("utf-8")
    program, *arguments = shlex.split(html.unescape(re.search("<code>(.*)</code>", page)[1]))
    assert program == "oddsmith" and tmp_path.name not in page
    assert CliRunner().invoke(main, arguments).stdout == first.stdout != ""
    assert (tmp_path / "r.html").read_text("utf-8") == page


def test_files_of_one_name_stay_apart_in_the_command(data, tmp_path, monkeypatch):
    monkeypatch.setattr(Plot, "svg", lambda plot: b"")
    for folder in "train", "test":
        (tmp_path / folder).mkdir()
        shutil.copy(data, tmp_path / folder / "rows.csv")
    train, test = (str(tmp_path / folder / "rows.csv") for folder in ("train", "test"))
    CliRunner().invoke(main, ["linear", train, "age ~ sex", "--test", test, "--report", "r.html"])

    page = html.unescape((tmp_path / "r.html").read_text("utf-8"))
    assert "oddsmith linear train/rows.csv 'age ~ sex' --test test/rows.csv --report" in page


@pytest.mark.parametrize("command", ["logistic", "linear", "images"])
def test_help_does_not_list_arguments_as_options(command):
    options = CliRunner().invoke(main, [command, "--help"]).stdout.partition("Options:")[2]
    assert "--save" in options and not re.search(r"^  (DATA|FORMULA|PATH)\b", options, re.M)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--plot", "rock", "a.png"], "Did you mean 'roc'"),
        (["--plot", "boundary:age", "a.png"], "boundary:X,Y"),
        (["--plot", "roc", "a.jpg"], ".png, .svg, .pdf"),
        (["--plot", "roc", "a.png", "--plot", "confusion", "./a.png"], "its own name"),
        (["--plot", "terms", "a.png"], "--select"),
        (["--report", "my heart.csv"], "overwrite the input"),
        (["--report", "nowhere/r.html"], "does not exist"),
        (["--include-rows"], "Add --report"),
    ],
)
def test_bad_requests_are_refused_and_write_nothing(flags, message, data, tmp_path):
    result = CliRunner().invoke(main, ["logistic", data, "disease ~ age", *flags])

    assert result.exit_code and message in result.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["my heart.csv"]
