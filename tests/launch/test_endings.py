"""Where a rank left, and which resource ran out."""

import os

import pytest

from harness import MPIS

STOPS = """\
program stops
  use mpi
  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
  if (me == 1) STATEMENT
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  call MPI_Finalize(ierror)
end program
"""
GREETS = """\
#include <stdio.h>
__attribute__((constructor)) static void greet(void) { puts("starting"); }
"""
HOST = """\
#include <dlfcn.h>
int main(int argc, char **argv) {
  int (*solve)(int, char **) = dlsym(dlopen("./plugin.so", RTLD_NOW | RTLD_LOCAL), "main");
  return solve(argc, argv);
}
"""
PLUGIN = """\
#include <mpi.h>
int main(int argc, char **argv) { return MPI_Init(0, 0); }
__attribute__((destructor)) static void end(void) { MPI_Finalize(); }
"""
TEAM = """\
#include <stdio.h>
int main(void) {
#pragma omp parallel
  puts("at work");
}
"""


@pytest.fixture
def endings(kernel):
    kernel.build("launch/endings.cpp")
    return kernel


def place(finding):
    return finding["code"], finding["ranks"], finding["line"]


@pytest.mark.parametrize("mpi", MPIS)
def test_an_early_exit_is_frozen_at_its_line(kernel, mpi):
    kernel.build("launch/endings.cpp", options=f"--mpi {mpi}")
    (finding,) = kernel.run("%run -n 3 endings exit").report["findings"]
    assert place(finding) == ("run.exit", [1], kernel.line("endings.cpp", "@exit"))
    assert "code 3" in finding["message"]
    assert kernel.run("%print --ranks 1 reason").report["values"] == {"1": "42"}


@pytest.mark.parametrize("statement", ["stop", "stop 'bad deck'", "error stop 5"])
def test_fortrans_stop_is_an_early_exit(kernel, statement):
    kernel.write("stops.f90", STOPS.replace("STATEMENT", statement))
    first = kernel.run("%build stops.f90\n%run -n 2 stops").report["findings"][0]
    assert place(first) == ("run.exit", [1], 5)


def test_an_exception_comes_before_what_its_destructors_cause(endings):
    first = endings.run("%run -n 3 endings destructor").report["findings"][0]
    assert place(first) == ("run.exit", [1], endings.line("endings.cpp", "@throw"))
    assert "`std::runtime_error`" in first["message"] and "no such material" in first["message"]


def test_an_exit_does_not_start_a_library_again(kernel):
    kernel.write("greets.c", GREETS)
    kernel.write("leaves.c", "#include <stdlib.h>\nint main(void) { exit(0); }\n")
    kernel.run("!cc -shared -fPIC greets.c -o libgreets.so")
    kernel.run("!cc leaves.c -o leaves -L. -Wl,--no-as-needed,-rpath,. -lgreets")
    assert kernel.run("%run ./leaves").stdout.count("starting") == 1


def test_an_early_exit_is_frozen_where_a_plugin_has_brought_mpi(kernel):
    kernel.copy("launch/endings.cpp")
    kernel.write("host.c", HOST)
    kernel.run("!mpicxx -g -shared -fPIC endings.cpp -o plugin.so && cc -g host.c -o host")
    (finding,) = kernel.run("%run -n 3 ./host exit").report["findings"]
    assert place(finding) == ("run.exit", [1], kernel.line("endings.cpp", "@exit"))


def test_a_plugin_may_finalize_in_its_destructor(kernel):
    kernel.write("plugin.c", PLUGIN)
    kernel.write("host.c", HOST)
    # Optimised, it jumps to MPI_Init, which then seems to be called by the host.
    kernel.run("!mpicc -O2 -shared -fPIC plugin.c -o plugin.so && cc host.c -o host")
    assert kernel.run("%run -n 2 ./host").report["exit_codes"] == {"0": 0, "1": 0}


@pytest.mark.parametrize(("how", "status"), [("caught", 0), ("late", 4)])
def test_an_orderly_end_is_no_finding(endings, how, status):
    cell = endings.run(f"%run -n 2 endings {how}")
    assert (cell.report["state"], cell.codes) == ("exited", [])
    assert status in cell.report["exit_codes"].values()


@pytest.mark.parametrize("how", ["stack", "thread"])
def test_an_array_that_overflows_the_stack_is_named_with_the_cure(endings, how):
    (finding,) = endings.run(f"%run -n 2 --stack 8M endings {how}").report["findings"]
    assert place(finding) == ("crash.stack-overflow", [1], endings.line("endings.cpp", "@array"))
    assert "`scratch`" in finding["message"] and "limit is 8.0 MiB" in finding["message"]
    cure = finding["message"].split("`")[-2]
    cell = endings.run(f"%run -n 2 {cure} endings {how}")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0, "1": 0})


def test_a_killed_rank_shows_how_its_memory_grew(endings):
    text = endings.run("%run -n 2 endings killed").text
    assert "SIGKILL" in text and "MiB" in text and "gr" in text, text


def test_reading_input_on_another_rank_is_explained(endings):
    endings.write("steps", "5\n")
    finding = endings.run("%run -n 2 endings input < steps").finding("run.no-input")
    assert place(finding) == ("run.no-input", [1], endings.line("endings.cpp", "@input"))


def test_more_threads_than_cores_are_pointed_out(kernel):
    kernel.write("team.c", TEAM)
    kernel.run("%build team.c -fopenmp")
    crowd = 2 * len(os.sched_getaffinity(0))
    assert "OpenMP threads" in kernel.run(f"%env OMP_NUM_THREADS={crowd}\n%run ./team").text
    assert "OpenMP threads" not in kernel.run("%env OMP_NUM_THREADS=1\n%run ./team").text
