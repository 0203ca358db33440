"""%module with the real Lmod and the real Environment Modules, in a kernel with no login shell."""

import subprocess

import pytest

from harness import Kernel

MODULE = "#%Module\nsetenv GREETING {it's me}\nprepend-path PATH /opt/tool/bin\n"


@pytest.fixture(scope="module")
def environment_modules(tmp_path_factory):
    """Unpacked and not installed, because Debian lets a machine have only one of the two."""
    root = tmp_path_factory.mktemp("modules")
    fetch = "apt-get download environment-modules && dpkg-deb --extract ./*.deb ."
    subprocess.run(fetch, shell=True, cwd=root, check=True, capture_output=True)
    for script in [root / "usr/share/modules/init/bash", *root.glob("usr/lib/*/modulecmd.tcl")]:
        script.write_text(script.read_text().replace("/usr/lib/", f"{root}/usr/lib/"))
    return {"MODULESHOME": str(root / "usr/share/modules")}


@pytest.fixture
def modules(tmp_path):
    (tmp_path / "modules" / "tool").mkdir(parents=True)
    (tmp_path / "modules" / "tool" / "1.0").write_text(MODULE)
    return tmp_path / "modules"


@pytest.mark.parametrize("version", ["Modules based on Lua", "Modules Release"])
def test_modules_reach_programs(tmp_path, modules, request, version):
    variables = {} if "Lua" in version else request.getfixturevalue("environment_modules")
    with Kernel(tmp_path, variables) as kernel:
        assert version in kernel.run("%module --version").stdout
        kernel.run(f"%module use {modules}\n%module load tool")
        assert "tool/1.0" in kernel.run("%module list").stdout
        assert kernel.run("%run printenv GREETING").stdout == "[0] it's me\n"
        assert "module load absent" in kernel.error("%module load absent")
        path = kernel.run("!echo $PATH").stdout.split(":")
        # Only Haloscope's own compilers come before it.
        assert next(it for it in path if "/haloscope/" not in it) == "/opt/tool/bin"
        assert kernel.run("%module unload tool\n!echo ${GREETING-gone}").stdout.endswith("gone\n")


def test_a_profiles_modules_are_there_in_the_first_cell(tmp_path, modules):
    (tmp_path / "haloscope.toml").write_text("modules = ['tool']\nvariables = { A = 'b' }")
    with Kernel(tmp_path, {"MODULEPATH": str(modules)}) as kernel:
        assert kernel.run("!echo $GREETING $A").stdout == "it's me b\n"
