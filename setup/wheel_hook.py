"""Builds Haloscope with cargo, and lays it out in a wheel.

bin/haloscope
lib/haloscope/                    the other executables, and the libraries that ranks load
share/jupyter/kernels/haloscope/
share/jupyter/labextensions/haloscope-jupyterlab/    where there is Node.js to build it

Headers, labs and site profiles are embedded in the executables.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile
from elftools.elf.gnuversions import GNUVerNeedSection
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# That of RHEL 8, as `setup/portable-cc` has it.
GLIBC = 28
KERNELSPEC = "share/jupyter/kernels/haloscope"
# Jupyter fills this in, so the kernel starts whether or not its environment is active.
EXECUTABLE = "{resource_dir}/../../../../bin/haloscope"


def build(root: str) -> dict[str, Path]:
    """The workspace's executables and shared libraries, by name."""
    if not shutil.which("cargo"):
        raise SystemExit("Building Haloscope needs Rust. Install it, or use a built wheel.")
    command = ["cargo", "build", "--release", "--workspace", "--locked"]
    command.append("--message-format=json-render-diagnostics")
    portable = {"RUSTC_WRAPPER": f"{root}/setup/portable-rustc", "HALOSCOPE_PYTHON": sys.executable}
    said = subprocess.check_output(command, cwd=root, env=os.environ | portable, text=True)
    files = (
        Path(file)
        for message in map(json.loads, said.splitlines())
        if message["reason"] == "compiler-artifact"
        and message["package_id"].startswith("path+")
        and {"bin", "cdylib"} & set(message["target"]["kind"])
        for file in message["filenames"]
    )
    return {file.name: file for file in files if file.suffix in ("", ".so")}


def is_portable(file: Path) -> bool:
    with file.open("rb") as stream:
        needs = [it for it in ELFFile(stream).iter_sections() if isinstance(it, GNUVerNeedSection)]
        names = [it.name for need in needs for _, its in need.iter_versions() for it in its]
    return all(int(it.split(".")[1]) <= GLIBC for it in names if it.startswith("GLIBC_2."))


def build_portable(root: str) -> dict[str, Path]:
    """Cargo takes a file that a plain build has linked for up to date, and so that must go."""
    built = build(root)
    plain = [file for file in built.values() if not is_portable(file)]
    for file in plain:
        for twin in [it for it in (file.parent / "deps").iterdir() if it.samefile(file)]:
            twin.unlink()
    built = build(root) if plain else built
    if not all(map(is_portable, built.values())):
        raise SystemExit(
            f"Some files need a glibc above 2.{GLIBC}. Run `cargo clean`, and try again."
        )
    return built


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        built = build_portable(self.root)
        haloscope = built.pop("haloscope")

        self.staging = tempfile.TemporaryDirectory()
        subprocess.run([haloscope, "install", "--prefix", self.staging.name], check=True)
        subprocess.run([f"{self.root}/setup/build-extension", self.staging.name], check=True)
        kernelspec = Path(self.staging.name, KERNELSPEC)
        spec = json.loads((kernelspec / "kernel.json").read_text())
        spec["argv"][0] = EXECUTABLE
        (kernelspec / "kernel.json").write_text(json.dumps(spec, indent=2))

        data = {str(file): f"lib/haloscope/{name}" for name, file in built.items()}
        staged = (it for it in Path(self.staging.name).rglob("*") if it.is_file())
        data |= {str(it): str(it.relative_to(self.staging.name)) for it in staged}
        build_data["shared_data"] = data
        build_data["shared_scripts"] = {str(haloscope): "haloscope"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_{GLIBC}_{platform.machine()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
