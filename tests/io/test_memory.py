import pytest

from oddsmith.errors import OddsmithError
from oddsmith.io.memory import available_memory, parse_size, room_in_control_groups


@pytest.mark.parametrize(
    ("size", "count"),
    [
        ("2GB", 2 * 10**9),
        ("1.5 gb", 15 * 10**8),
        ("512MiB", 2**29),
        ("8G", 8 * 10**9),
        (1e9, 10**9),
    ],
)
def test_sizes(size, count):
    assert parse_size(size) == count


@pytest.mark.parametrize("size", ["2", 2, "lots", "-1GB", "0GB", True, float("nan"), float("inf")])
def test_what_is_no_size_is_refused(size):
    with pytest.raises(OddsmithError, match='such as "2GB"'):
        parse_size(size)


def group(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def test_a_parent_groups_limit_counts_and_cached_files_do_not(tmp_path):
    used = "anon 300\nfile 600\nshmem 50\n"
    group(tmp_path / "pod", {"memory.max": "1000\n", "memory.stat": used})
    group(tmp_path / "pod/job", {"memory.max": "max\n", "memory.stat": used})

    assert list(room_in_control_groups("0::/pod/job\n", tmp_path)) == [650]


def test_a_version_1_container_finds_its_limit_at_the_top(tmp_path):
    files = {"memory.limit_in_bytes": "1000\n", "memory.stat": "total_cache 500\ntotal_rss 100\n"}
    group(tmp_path / "memory", files)

    assert list(room_in_control_groups("5:cpu:/docker/a\n4:memory:/docker/a\n", tmp_path)) == [900]


def test_this_process_has_some_room():
    assert 0 < available_memory() < 2**50
