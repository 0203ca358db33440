"""Stacks and values, compared across ranks."""

import pytest

from harness import MPIS


def stop_at(kernel, file, marker, ranks=4, options=""):
    kernel.build(f"debug/{file}", options=options)
    program = file.split(".")[0]
    kernel.run(f"%debug -n {ranks} ./{program}\n%break {file}:{kernel.line(file, marker)}")
    kernel.run("%continue\n%delete")


def test_stacks_merge_and_fold_libraries(kernel):
    kernel.build("debug/relay.c")
    doze, barrier, caller = (
        kernel.line("relay.c", f"@{m}") for m in ["doze", "barrier", "forever"]
    )
    kernel.run(f"%debug -n 4 ./relay forever\n%break relay.c:{doze}\n%continue")
    cell = kernel.run("%stacks")
    main = {"function": "main", "file": "relay.c", "line": caller}
    assert cell.report["groups"] == [
        {"ranks": [0], "frames": [{"function": "doze", "file": "relay.c", "line": doze}, main]},
        {
            "ranks": [1, 2, 3],
            "frames": [
                {"function": "MPI_Barrier", "file": None, "line": None},
                {"function": "doze", "file": "relay.c", "line": barrier},
                main,
            ],
        },
    ]
    assert cell.text.count("main") == 1 and "ranks 1-3" in cell.text
    (group,) = kernel.run("%stacks --all --ranks 2").report["groups"]
    assert len(group["frames"]) > 3


def test_values_are_grouped_and_the_odd_one_is_marked(kernel):
    stop_at(kernel, "relay.c", "@store")
    cell = kernel.run("%print width")
    assert cell.report["values"] == {"0": "8", "1": "8", "2": "9", "3": "8"}
    assert cell.report["odd"] == [2]
    assert "0-1,3" in cell.text and "▁▁█▁" in cell.text
    assert kernel.run("%print --ranks 1,3 -got * 2").report["values"] == {"1": "0", "3": "-4"}
    assert "unreadable" in kernel.run("%print *(int *)0").report["values"]["0"]

    cell = kernel.run("%locals")
    assert cell.report["variables"]["got"] == {"0": "3", "1": "0", "2": "1", "3": "2"}
    assert cell.text.count("differs") == 1
    assert cell.text.count("<b>ring</b>") == 1 and "<b>ring" not in cell.html

    kernel.run("%print --ranks 2 width = 8")
    assert kernel.run("%print width").report["odd"] == []
    assert kernel.run("%gdb whatis cells").report["output"]["3"] == "type = double *\n"


def test_frames_and_focus_choose_what_is_seen(kernel):
    stop_at(kernel, "relay.c", "@twice")
    assert "no `rank` in twice" in kernel.error("%print rank")
    (frame,) = kernel.run("%frame up").report["frames"]
    assert (frame["function"], frame["line"]) == ("main", kernel.line("relay.c", "@step"))
    kernel.run("%focus --ranks 1-2")
    assert kernel.run("%print rank").report["values"] == {"1": "1", "2": "2"}
    kernel.run("%frame 0\n%focus --ranks all")
    values = kernel.run("%print x").report["values"]
    assert values["1"] == "0" and "no `x` in main" in values["0"]

    kernel.run("%frame main")
    assert "width" in kernel.client.complete("%print wi", reply=True)["content"]["matches"]
    assert (
        "0-1,3"
        in kernel.client.inspect("%print width", reply=True)["content"]["data"]["text/plain"]
    )


def test_openmp_threads_can_be_told_apart(kernel):
    kernel.copy("debug/team.c")
    kernel.run("!cc -g -fopenmp team.c -o team\n%debug ./team")
    kernel.run(f"%break team.c:{kernel.line('team.c', '@last')} if me == 2\n%continue")
    assert kernel.run("%print me").report["values"] == {"0": "2"}
    assert kernel.run("%threads").report["threads"]["0"]["host"] == 3
    assert kernel.run("%focus --thread 1\n%print me").report["values"] == {"0": "1"}
    assert "no host thread 3" in kernel.error("%focus --thread 3")
    assert kernel.run("%continue").report["exit_codes"] == {"0": 0}


@pytest.mark.parametrize("mpi", MPIS)
def test_fortran_shows_true_bounds_in_any_case(kernel, mpi):
    stop_at(kernel, "heat.f90", "@update", ranks=2, options=f"--mpi {mpi}")
    assert kernel.run("%print CHUNK%Heat(-1, -1)").report["values"] == {"0": "1", "1": "0"}
    assert "heat(-1:200,-1:100)" in kernel.run("%print mesh::chunk").text
    report = kernel.run("%print EDGE").report
    assert report["values"]["0"] == "(0.1, 0.1, 0.1)"
    assert [name.split()[-1] for name in report["types"].values()] == ["(-2:0)", "(-2:1)"]
    assert kernel.run("%locals --module Mesh").report["variables"]["mesh::ranks"]["1"] == "2"

    # gdb has an intrinsic of this name.
    assert kernel.run("%print 2 * Rank").report["values"] == {"0": "0", "1": "2"}
    kernel.run("%break EXCHANGE if RANK .ge. 0 .and. .true.\n%threads\n%continue")
    assert kernel.run("%print ubound(Field, 2)").report["values"]["0"] == "101"
    assert kernel.run("%frame diffuse\n%print Step").report["values"]["0"] == "2"


def test_a_large_value_shows_its_start(kernel):
    kernel.run(
        "%%writefile big.c\ndouble all[200000] = {0.1, 2}, *z = all;\nint main() {\n  return 0;\n}"
    )
    kernel.run("%build big.c\n%debug ./big")

    def shown(expression):
        return kernel.run(f"%print {expression}")

    for expression in ("all", "z[0]@200000", "*z@(2 * 100000)"):
        assert shown(expression).report["values"]["0"] == "{0.1, 2, 0, 0, 0, 0, …}"
    assert "print a part, or use %view" in shown("(z[0]@200000)[1]").text


def test_rust_collections_show_their_elements(kernel):
    kernel.copy("debug/sums.rs")
    kernel.run("!rustc -g sums.rs")
    assert kernel.run("%debug ./sums").report["stops"][0]["function"] == "sums::main"
    kernel.run(f"%break sums.rs:{kernel.line('sums.rs', '@total')}\n%continue")
    assert kernel.run("%print terms").report["values"]["0"].endswith("{1, 2.5}")


def test_an_optimised_out_value_comes_with_the_remedy(kernel):
    stop_at(kernel, "relay.c", "@done", ranks=1, options="--release")
    variables = kernel.run("%locals").report["variables"]
    assert any("--release" in values["0"] for values in variables.values())
