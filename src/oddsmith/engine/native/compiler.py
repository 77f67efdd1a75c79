"""Compile the C files of this folder into one shared library for each instruction set.

The build hook runs this file by its path, so it imports only the standard library. A library's
name holds a digest of the sources, so one that is out of date is never found.
"""

import hashlib
import os
import platform
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
LIBRARIES = SOURCES / "libraries"

_X86_FLAGS = {
    "portable": [],
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl"],
}
_FLAGS = [
    *("-std=c11", "-O2", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-Wall", "-Wextra"),
    *("-fPIC", "-fvisibility=hidden"),
]


def host_target() -> str:
    """zig's name for this platform. A named target gets zig's own headers, and its oldest CPU."""
    machine = platform.machine().lower()
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    is_musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    linux = "linux-musl" if is_musl else "linux-gnu.2.17"
    return f"{machine}-" + {"darwin": "macos", "win32": "windows-gnu"}.get(sys.platform, linux)


def instruction_sets(target: str) -> list[str]:
    """Narrowest first."""
    return list(_X86_FLAGS) if target.startswith("x86_64") else ["portable"]


def library_name(instructions: str) -> str:
    digest = hashlib.sha256()
    for path in [*sorted(SOURCES.glob("*.[ch]")), Path(__file__)]:
        digest.update(path.read_bytes())
    suffix = ".dll" if sys.platform == "win32" else ".so"
    return f"{instructions}-{digest.hexdigest()[:16]}{suffix}"


def compile_library(instructions: str, folder: Path, target: str | None = None) -> Path:
    """Write the library to `folder`, in place of older ones. `CC` and `CFLAGS` are obeyed."""
    zig = [sys.executable, "-m", "ziglang", "cc", "-target", target or host_target()]
    compiler = shlex.split(os.environ.get("CC", "")) or zig
    own_flags, path = shlex.split(os.environ.get("CFLAGS", "")), folder / library_name(instructions)
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:

        def run(*arguments: str | Path) -> None:
            subprocess.run([*compiler, *map(str, arguments), *own_flags], check=True, cwd=scratch)

        objects, written = [], Path(scratch, path.name)
        for source in sorted(SOURCES.glob("*.c")):
            objects.append(f"{source.stem}.o")
            run(*_FLAGS, *_X86_FLAGS[instructions], "-c", source, "-o", objects[-1])
        # Linked apart, since zig would build its C runtime again for each instruction set.
        run("-shared", *objects, "-lm", "-o", written)
        written.replace(path)
    for older in set(folder.glob(f"{instructions}-*")) - {path}:
        older.unlink(missing_ok=True)
    return path


def compile_libraries(folder: Path, target: str | None = None) -> list[Path]:
    names = instruction_sets(target or host_target())
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda name: compile_library(name, folder, target), names))


if __name__ == "__main__":
    compile_libraries(LIBRARIES, *sys.argv[1:])
