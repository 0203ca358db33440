"""%build for sources and projects. The virtual GPU's tests cover HIP and CUDA."""

import pytest

from harness import MPIS


def printed(kernel, program):
    return kernel.run(f"%run -n 1 {program}").stdout.removeprefix("[0] ").strip()


@pytest.mark.parametrize("mpi", MPIS)
def test_languages_mix_and_modules_are_ordered(kernel, mpi):
    kernel.build("build/main.f90", "build/twice.cpp", "build/scaling.f90", options=f"--mpi {mpi}")
    assert printed(kernel, "./main") == "answer 42"
    assert not list(kernel.folder.glob("*.mod")) + list(kernel.folder.glob("*.o"))


def test_flags_pass_through(kernel):
    kernel.copy("build/project/level.c")
    kernel.run("%build *.c -DLEVEL=4 -std=c11 -Wall -lm -o 'my level'")
    assert printed(kernel, "'./my level'") == "level 4"
    kernel.run("%build --release level.c -- -DLEVEL=5")
    assert printed(kernel, "./level") == "optimised level 5"


def test_openmp_is_switched_on_by_its_directives(kernel):
    source = '#include <stdio.h>\nint main() {\n#pragma omp parallel num_threads(3)\nputs("hi");}'
    kernel.run(f"%%writefile threads.c\n{source}")
    assert kernel.run("%build threads.c\n%run ./threads").stdout == "[0] hi\n" * 3


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("my a.c", "int main() {\n  return absent<1;\n}", "undeclared"),
        ("a.cpp", "int main() {\r\n  return absent<1;\r\n}", "not declared"),
        ("a.f90", "implicit none\nprint *, absent<1\nend", "IMPLICIT type"),
        ("b.c", "int absent(void); int main() {\n  return absent()<1;\n}", "undefined reference"),
    ],
)
def test_an_error_has_its_file_line_and_source(kernel, name, source, said):
    (kernel.folder / name).write_bytes(source.encode())
    kernel.run("%env LANGUAGE=de")
    cell = kernel.execute(f"%build '{name}'")
    finding = cell.finding("build.diagnostic")
    assert (cell.reply["status"], finding["file"], finding["line"]) == ("error", name, 2)
    assert said in finding["message"] and f"{name}:2" in cell.reply["evalue"]
    assert f"> 2  {source.splitlines()[1]}" in cell.text and "&lt;1" in cell.html


def test_a_warning_is_shown_and_the_build_stands(kernel):
    kernel.run("%%writefile a.c\nint main() { int unused; }")
    assert kernel.run("%build a.c -Wall").finding("build.diagnostic")["severity"] == "warning"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("%build absent.c", "cannot read absent.c"),
        ("%build .", "no Makefile"),
        ("!touch a.txt\n%build a.txt", "not a source"),
        ("%build level.c -o level.c", "would overwrite"),
        ("!mkdir level\n%build level.c", "which is a folder"),
        ("%env PATH=/absent\n%build level.c", "apt install gcc"),
        ("%build --mpi lam level.c", "openmpi or mpich"),
    ],
)
def test_a_mistake_is_named(kernel, code, said):
    kernel.copy("build/project/level.c")
    assert said in kernel.error(code)
    assert "LEVEL" in (kernel.folder / "level.c").read_text()


def test_make_rebuilds_for_new_settings_and_only_then(kernel):
    kernel.copy("build/project")
    program = kernel.folder / "project/level"
    assert kernel.run("%build project").report["programs"] == ["project/level"]
    assert printed(kernel, "project/level") == "level 1"
    built = program.stat().st_mtime_ns
    kernel.run("%build project")
    assert program.stat().st_mtime_ns == built

    kernel.run("%build project LEVEL=2")
    assert printed(kernel, "project/level") == "level 2"
    kernel.run("%build project --release")
    assert printed(kernel, "project/level") == "optimised level 1"
    kernel.run("%%patch project/Makefile\n-LEVEL = 1\n+LEVEL = 3")
    kernel.run("%build project --release")
    assert printed(kernel, "project/level") == "optimised level 3"
    kernel.run("%build project clean")
    assert not program.exists()


@pytest.mark.parametrize("mpi", MPIS)
def test_a_makefiles_mpicc_is_the_chosen_one(kernel, mpi):
    kernel.copy("build/project")
    libraries = kernel.run(f"%build project --mpi {mpi}\n!ldd project/level").stdout
    assert ("libmpich" in libraries) == (mpi == "mpich")


def test_a_makefile_saved_on_windows_builds_the_same(kernel):
    kernel.copy("build/project")
    makefile = kernel.folder / "project/Makefile"
    makefile.write_text("\ufeff" + makefile.read_text(), newline="\r\n")
    assert kernel.run("%build project").report["programs"] == ["project/level"]
    assert printed(kernel, "project/level") == "level 1"


def test_spaces_for_a_tab_in_a_makefile_are_explained(kernel):
    kernel.run("%%writefile Makefile\nall:\n    echo hi")
    finding = kernel.execute("%build .").finding("build.diagnostic")
    assert (finding["line"], "start with a tab" in finding["message"]) == (2, True)


def test_cmake(kernel):
    kernel.copy("build/CMakeLists.txt", "build/project/level.c")
    assert kernel.run("%build . LEVEL=7").report["programs"] == ["build/level"]
    assert printed(kernel, "build/level") == "level 7"
    kernel.run("%build . level")
    assert printed(kernel, "build/level") == "level 1"
    kernel.run("%%writefile -a CMakeLists.txt\nfrobnicate()")
    assert kernel.execute("%build . level").finding("build.diagnostic")["line"] == 8
