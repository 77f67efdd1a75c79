import errno
import os
import subprocess
import sys

import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.atomic import atomic_write, refuse_overwriting


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")
    return path


def test_success_replaces_the_file_through_a_link_and_keeps_its_mode(old):
    old.chmod(0o600)
    link = old.with_name("link.json")
    link.symlink_to(old)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
        assert old.read_text() == "old"
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o600)
    assert sorted(os.listdir(old.parent)) == ["link.json", "model.json"]


def test_a_full_disk_leaves_the_old_file_and_nothing_else(old):
    with pytest.raises(OddsmithError, match="No space left"), atomic_write(old) as temporary:
        temporary.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert old.read_text() == "old"
    assert os.listdir(old.parent) == ["model.json"]


def test_a_sudden_death_leaves_the_old_file(old):
    script = (
        "import os, sys; from oddsmith.io.atomic import atomic_write\n"
        "with atomic_write(sys.argv[1]) as path: path.write_text('ne'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, old]).returncode == 9
    assert old.read_text() == "old"


@pytest.mark.parametrize(("name", "message"), [("no/a.csv", "does not exist"), (".", "a folder")])
def test_impossible_targets(name, message, tmp_path):
    with pytest.raises(OddsmithError, match=message), atomic_write(tmp_path / name):
        pass


def test_an_input_is_recognised_under_another_name(old):
    os.link(old, old.with_name("alias.json"))
    with pytest.raises(OddsmithError, match="would overwrite the input"):
        refuse_overwriting(old.with_name("alias.json"), [None, "-", old])
    refuse_overwriting(old.with_name("new.json"), [old])
