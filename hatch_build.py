"""Compile the C kernels when a wheel is built, so that no user waits for a compiler."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        compiler = runpy.run_path(str(Path(self.root, "src/oddsmith/engine/native/compiler.py")))
        paths = compiler["compile_libraries"](compiler["LIBRARIES"])
        if version == "editable":  # it compiles again whenever the C changes
            requirements = self.metadata.build.requires
            build_data["dependencies"] += [name for name in requirements if "ziglang" in name]
            return
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in paths]
