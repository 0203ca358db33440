"""`%why`, through messages, devices and containers."""

import pytest

from harness import MPIS

TURNS = """\
double kept[3];
static void keep(double value, int place) { kept[place] = value; }
int main(void) {
  double from[3];
  for (int step = 0; step < 50; step++) {
    from[0] = step + 0.5;
    from[1] = step * 0.5;
    from[2] = step / 3.0;
    for (int turn = 0; turn < 3; turn++)
      keep(from[(step + turn) % 3], turn);
  }
  return 0;
}
"""


def trail(kernel, question):
    steps = kernel.run(f"%why {question}").report["steps"]
    return [(step["what"], step["rank"], step["line"]) for step in steps]


@pytest.mark.parametrize("mpi", MPIS)
def test_a_ghost_leads_to_the_line_and_step_that_computed_it(kernel, mpi):
    kernel.build("history/heat.f90", options=f"--mpi {mpi}")
    unpack, pack, back, sweep, end = (
        kernel.line("heat.f90", f"! {mark}")
        for mark in ["unpack west", "pack east", "copy back", "sweep", "stepped"]
    )
    kernel.run(f"%debug -n 2 ./heat\n%break heat.f90:{end} --hit 30\n%continue")
    report = kernel.run("%why u(0,3) --ranks 1").report
    steps = report["steps"]
    assert [(it["what"], it["rank"]) for it in steps[1:3]] == [("received", 1), ("sent", 0)]
    assert [(it["line"], it["element"], it["pass"]) for it in steps[:1] + steps[3:]] == [
        (unpack, "u(0,3)", None),
        (pack, "outgoing(3)", 30),
        (back, "u(6,3)", 29),
        (sweep, "next(6,3)", 29),
    ]
    printed = kernel.run("%print u(0,3) --ranks 1").report["values"]["1"]
    assert report["changed"] and report["value"] == pytest.approx(float(printed))

    # This side goes as an array section, which libgfortran packs.
    steps = kernel.run("%why u(7,2) --ranks 0").report["steps"]
    assert [(it["rank"], it["element"]) for it in steps[-2:]] == [(1, "u(1,2)"), (1, "next(1,2)")]


def test_one_copy_keeps_the_values_of_several_lines_apart(kernel):
    kernel.write("turns.c", TURNS)
    kernel.run("%build turns.c\n%debug ./turns\n%break turns.c:12\n%continue")
    sources = [kernel.run(f"%why kept[{it}]").report["steps"][-1] for it in range(3)]
    assert [(it["line"], it["pass"]) for it in sources] == [(7, 50), (8, 50), (6, 50)]


def test_a_float_is_followed_through_kernels_and_a_wildcard(kernel):
    kernel.build("history/ring.hip")
    marks = [
        "// unpack",
        "HostToDevice",
        "MPI_Irecv",
        "MPI_Send",
        "ToHost",
        "// pack",
        "// advance",
    ]
    lines = [kernel.line("ring.hip", mark) for mark in marks]
    kernel.run(
        f"%debug -n 3 ./ring\n%break ring.hip:{kernel.line('ring.hip', 'Finalize')}\n%continue"
    )
    kinds = ["copied", "copied", "received", "sent", "copied", "copied", "computed"]
    assert trail(kernel, "u[0] --ranks 0") == list(
        zip(kinds, [0, 0, 0, 2, 2, 2, 2], lines, strict=True)
    )
    assert "`u[16]` on rank 2 still holds" in kernel.run("%why u[0] --ranks 0").text


@pytest.mark.parametrize("mpi", MPIS)
def test_collectives_calls_and_threads(kernel, mpi):
    kernel.build("history/deal.cpp", options=f"--mpi {mpi}")

    def line(mark):
        return kernel.line("deal.cpp", mark)

    kernel.run(f"%debug -n 2 ./deal\n%break deal.cpp:{line('Finalize')}\n%continue")
    assert trail(kernel, "seed --ranks 1") == [
        ("received", 1, line("Bcast")),
        ("sent", 0, line("Bcast")),
        ("input", 0, line("// read")),
    ]
    assert trail(kernel, "picked --ranks 0") == [
        ("copied", 0, line("// picked")),
        ("copied", 0, line("// accessor") + 1),
        ("copied", 0, line("// memcpy")),
        ("received", 0, line("Allgatherv")),
        ("sent", 1, line("Allgatherv")),
        ("computed", 1, line("// thread")),
    ]
    assert [what for what, *_ in trail(kernel, "second.id")] == ["copied", "computed"]
    assert trail(kernel, "total") == [("computed", 0, line("Allreduce"))]
    assert trail(kernel, "unset") == [("never-written", 0, None)]

    # A library and the debugger each change a value behind its record.
    kernel.run("%print picked = 3")
    assert trail(kernel, "count") == trail(kernel, "picked") == [("unknown", 0, None)]
    assert "name one element" in kernel.error("%why all")
    assert "not in memory" in kernel.error("%why seed + 1")


@pytest.mark.parametrize("options", ["--no-check", "-O1", "-fsanitize=undefined"])
def test_a_build_without_history_says_so(kernel, options):
    kernel.write("a.c", "int n = 1;\nint main(void) { return n - 1; }\n")
    assert ("no history" in kernel.run(f"%build a.c {options}").text) == (options != "--no-check")
    kernel.run("%debug ./a")
    cell = kernel.run("%why n")
    assert (cell.report["value"], cell.report["steps"][0]["what"]) == (1, "unknown")
    assert "the program has no history" in cell.text


@pytest.mark.parametrize("system", ["Makefile", "CMakeLists.txt"])
def test_projects_have_history_in_their_libraries_too(kernel, system):
    kernel.write("part.c", "int half(int n) {\n  int h = n / 2;\n  return h;\n}\n")
    kernel.write(
        "main.c", "int half(int);\nint main(int n) {\n  int h = half(n);\n  return h;\n}\n"
    )
    rules = {
        "Makefile": "app:\n\tcc -pipe -shared -fPIC part.c -o libpart.so\n"
        "\tcc -no-pie main.c -L. -lpart -Wl,-rpath,. -o app\n",
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(p C)\n"
        "add_library(part SHARED part.c)\nadd_executable(app main.c)\n"
        "target_link_libraries(app part)\n",
    }
    kernel.write(system, rules[system])
    program = "./app" if system == "Makefile" else "build/app"
    kernel.run(f"%build .\n!{program}\n%debug {program}\n%break main.c:4\n%continue")
    last = kernel.run("%why h").report["steps"][-1]
    assert (last["what"], last["file"], last["line"]) == ("computed", "part.c", 2)
