"""Builds the C programs into the wheel, to be installed under the environment's prefix."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

# These belong with the machine's own loader, so a copy from elsewhere would not work.
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\.so")


def shared_libraries(program: Path) -> dict[str, str]:
    """The path of each library that it loads, by name. A script or static program has none."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    found = re.findall(r"(?m)^\t([^/\s]+) => (/.*) \(0x", listing)
    return {name: path for name, path in found if not C_LIBRARY.match(name)}


def bundle_libraries(prefix: Path) -> None:
    """Copies the libraries in, since pip cannot install a system's packages."""
    libexec = prefix / "libexec/agentrun"
    programs, bundled = [*(prefix / "bin").iterdir(), *libexec.iterdir()], libexec / "lib"
    bundled.mkdir()
    for program in programs:
        if libraries := shared_libraries(program):
            for name, path in libraries.items():
                shutil.copyfile(path, bundled / name)
            # Unlike a RUNPATH, an RPATH also serves the libraries' own dependencies.
            rpath = "$ORIGIN/" + os.path.relpath(bundled, program.parent)
            subprocess.run(["patchelf", "--force-rpath", "--set-rpath", rpath, program], check=True)


class Programs(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("patchelf"):
            raise SystemExit("a wheel needs patchelf: run scripts/install-packages build")
        self.stage = tempfile.TemporaryDirectory()
        jobs = len(os.sched_getaffinity(0))
        make = ["make", "--silent", f"-j{jobs}", "install", "PREFIX=", f"DESTDIR={self.stage.name}"]
        if subprocess.run(make, cwd=self.root).returncode != 0:
            raise SystemExit("agentrun's C programs did not build; make has said why above")
        bundle_libraries(Path(self.stage.name))
        for folder in ("bin", "libexec", "share"):
            build_data["shared_data"][os.path.join(self.stage.name, folder)] = folder
        platform = sysconfig.get_platform().replace("-", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.stage.cleanup()
