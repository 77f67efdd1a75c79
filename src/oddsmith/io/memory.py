"""How much memory this process may still use."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from pathlib import Path

from oddsmith.errors import OddsmithError

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?)b?|b)\s*", re.IGNORECASE)
_FEWEST_BYTES = 1_000
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def parse_size(size: object) -> int:
    """Turn "2GB", "512 MiB" or a number of bytes into bytes."""
    count = float(size) if isinstance(size, Real) else 0.0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, is_binary = match.groups()
        power = " kmgt".index((prefix or " ").lower())
        count = float(number) * (1024 if is_binary else 1000) ** power
    if not _FEWEST_BYTES <= count < float("inf"):
        raise OddsmithError(
            f'memory is {size!r}, but it must be a size with its unit, such as "2GB" or "500MB".'
        )
    return int(count)


def available_memory() -> int:
    """The least that the machine, a container and `ulimit -v` leave, in bytes."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        address_space = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - process.memory_info().vms)
        with suppress(OSError):
            room += room_in_control_groups(_MEMBERSHIP.read_text(), _CONTROL_GROUPS)
    return max(0, min(room))


def room_in_control_groups(membership: str, root: Path) -> Iterator[int]:
    """What each Linux control group above this process has left, in version 1 or 2.

    Cached files count as free, since the kernel drops them before it ends a process.
    """
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            top, limit, held = root, "memory.max", ("anon", "shmem")
        elif "memory" in controllers.split(","):
            top, limit, held = (
                root / "memory",
                "memory.limit_in_bytes",
                ("total_rss", "total_shmem"),
            )
        else:
            continue
        # Inside a container the group's own folder is mounted at the top, whatever its name.
        own = Path(group.lstrip("/"))
        for folder in (top / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such folder, or a limit of "max"
                used = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield int((folder / limit).read_text()) - sum(int(used.get(key, 0)) for key in held)
