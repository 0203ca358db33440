"""Builds Haloscope with cargo, and lays it out in a wheel.

bin/haloscope
lib/haloscope/                    the other executables, and the libraries that ranks load
share/jupyter/kernels/haloscope/

Headers, labs and site profiles are embedded in the executables.
"""

import json
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNELSPEC = "share/jupyter/kernels/haloscope"
# Jupyter fills this in, so the kernel starts whether or not its environment is active.
EXECUTABLE = "{resource_dir}/../../../../bin/haloscope"


def build(root: str) -> dict[str, Path]:
    """The workspace's executables and shared libraries, by name."""
    if not shutil.which("cargo"):
        raise SystemExit("Building Haloscope needs Rust. Install it, or use a built wheel.")
    command = ["cargo", "build", "--release", "--workspace", "--locked"]
    command.append("--message-format=json-render-diagnostics")
    said = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE, text=True).stdout
    files = (
        Path(file)
        for message in map(json.loads, said.splitlines())
        if message["reason"] == "compiler-artifact"
        and message["package_id"].startswith("path+")
        and {"bin", "cdylib"} & set(message["target"]["kind"])
        for file in message["filenames"]
    )
    return {file.name: file for file in files if file.suffix in ("", ".so")}


def platform_tag() -> str:
    """Names the C library that it was linked against, so that pip refuses an older one."""
    _, glibc = platform.libc_ver()
    return f"manylinux_{glibc.replace('.', '_')}_{platform.machine()}"


class Hook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        built = build(self.root)
        haloscope = built.pop("haloscope")

        self.staging = tempfile.TemporaryDirectory()
        subprocess.run([haloscope, "install", "--prefix", self.staging.name], check=True)
        kernelspec = Path(self.staging.name, KERNELSPEC)
        spec = json.loads((kernelspec / "kernel.json").read_text())
        spec["argv"][0] = EXECUTABLE
        (kernelspec / "kernel.json").write_text(json.dumps(spec, indent=2))

        data = {str(file): f"lib/haloscope/{name}" for name, file in built.items()}
        data |= {str(file): f"{KERNELSPEC}/{file.name}" for file in kernelspec.iterdir()}
        build_data["shared_data"] = data
        build_data["shared_scripts"] = {str(haloscope): "haloscope"}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()
