"""A build harms nothing, and is never stale."""

import subprocess

import pytest

MAIN = '#include <stdio.h>\n#include "size.h"\nint main(void) { printf("size %d\\n", SIZE); }\n'
GAS = "module gas\n  real(8), parameter :: ratio = 1.25d0\nend module\n"
USER = "program show\n  use gas\n  print '(f4.2)', ratio\nend program\n"
DEFAULTS = {
    "Makefile": """\
all: solver run.deck
solver: main.o
\t$(CC) $^ -o $@
main.o: main.c size.h
size.h:
\techo '#define SIZE 1' > $@
run.deck:
\techo default > $@
""",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.16)
project(solver C)
add_custom_command(OUTPUT ${CMAKE_SOURCE_DIR}/size.h ${CMAKE_SOURCE_DIR}/run.deck
  COMMAND sh ${CMAKE_SOURCE_DIR}/defaults.sh WORKING_DIRECTORY ${CMAKE_SOURCE_DIR})
add_executable(solver main.c size.h)
""",
}


def output(kernel, build):
    program = kernel.run(f"%build {build}").report["programs"][0]
    return kernel.run(f"%run './{program}'").stdout


@pytest.mark.parametrize("recipe", DEFAULTS)
def test_new_flags_remake_only_what_compilers_made(kernel, recipe):
    kernel.write(recipe, DEFAULTS[recipe])
    kernel.write("defaults.sh", "echo '#define SIZE 1' > size.h; echo default > run.deck\n")
    kernel.write("main.c", MAIN.replace("SIZE)", "SIZE + EXTRA)"))
    kernel.write("size.h", "#define SIZE 40\n")
    kernel.write("run.deck", "mine\n")
    flags = "CFLAGS" if recipe == "Makefile" else "CMAKE_C_FLAGS"
    assert "size 42" in output(kernel, f". {flags}=-DEXTRA=2")
    assert "size 43" in output(kernel, f". {flags}=-DEXTRA=3")
    assert "size 44" in output(kernel, f". --release {flags}=-DEXTRA=4")
    assert (kernel.read("size.h"), kernel.read("run.deck")) == ("#define SIZE 40\n", "mine\n")


def test_objects_from_a_build_by_hand_do_not_win(kernel):
    kernel.write("Makefile", DEFAULTS["Makefile"])
    kernel.write("main.c", MAIN)
    subprocess.run(["make", "CFLAGS=-O2"], cwd=kernel.folder, check=True, capture_output=True)
    kernel.run("%build .")
    assert "main.c:3" in kernel.run("%debug ./solver").text


@pytest.mark.parametrize("target", ["main", "size.h", "main.c", "go.sh"])
def test_only_a_program_is_overwritten(kernel, target):
    kernel.write("main.c", MAIN)
    kernel.write("size.h", "#define SIZE 1\n")
    kernel.write("main", "an input deck\n")
    kernel.write("go.sh", "#!/bin/sh\n")
    before = kernel.read(target)
    option = "" if target == "main" else f"-o {target}"
    assert "would overwrite" in kernel.error(f"%build main.c {option}")
    assert kernel.read(target) == before
    kernel.run("%build main.c -o app\n%build main.c -o app")


def test_an_old_module_beside_the_sources_does_not_win(kernel):
    kernel.write("gas.f90", GAS)
    kernel.write("show.f90", USER)
    kernel.run("!gfortran -c gas.f90")
    kernel.edit("gas.f90", "1.25", "1.75")
    assert "1.75" in output(kernel, "show.f90 gas.f90 -o show")


@pytest.mark.parametrize(
    "rules",
    [
        "app: main.c\n\t$(CC) main.c -o app\n",
        "app: main.o\n\t$(CC) main.o -o app\n",
        "app:\n\t$(CC) main.c -o app\n",
    ],
)
def test_a_header_that_the_makefile_forgets_is_still_followed(kernel, rules):
    kernel.write("Makefile", rules)
    kernel.write("main.c", MAIN)
    kernel.write("size.h", "#define SIZE 1\n")
    assert "size 1" in output(kernel, ".")
    kernel.edit("size.h", "1", "2")
    assert "size 2" in output(kernel, ".")


def test_so_is_a_module(kernel):
    kernel.write("Makefile", "app: gas.o show.o\n\t$(FC) $^ -o $@\n%.o: %.f90\n\t$(FC) -c $<\n")
    kernel.write("gas.f90", GAS)
    kernel.write("show.f90", USER)
    assert "1.25" in output(kernel, ".")
    kernel.edit("gas.f90", "1.25", "1.75")
    assert "1.75" in output(kernel, ".")


@pytest.mark.parametrize("edited", ["main.c", "size.h"])
@pytest.mark.parametrize("launch", ["%run", "%debug"])
def test_a_program_older_than_its_source_says_so_first(kernel, edited, launch):
    kernel.write("main.c", MAIN)
    kernel.write("size.h", "#define SIZE 1\n")
    kernel.run("%build main.c")
    assert kernel.run(f"{launch} ./main").codes == []
    kernel.write(edited, "// new\n" + kernel.read(edited))
    cell = kernel.run(f"{launch} ./main")
    assert f"older than `{edited}`" in cell.finding("build.stale")["symptom"]
    first = cell.of_type("stream", "display_data", "execute_result")[0]
    assert f"older than `{edited}`" in first["text"]
    assert kernel.run(f"%build main.c\n{launch} ./main").codes == []
