"""One cell names the line, or says why it cannot."""

import json
import time

import pytest

from harness import haloscope
from mutants import PROGRAMS, Bed, place, shuffled

SAMPLE = 16


def diagnose(kernel, file, arguments="", flags="", options="-n 4"):
    kernel.build(f"diagnose/{file}", options=f"{flags} -o app")
    return kernel.run(f"%diagnose {options} ./app {arguments}")


def cause(cell):
    assert cell.report["verdict"] == "fault", cell.text
    return cell.report["findings"][0]


def named(finding):
    return [it["line"] for it in [finding, *finding["related"]]]


@pytest.mark.parametrize("file", PROGRAMS)
def test_a_right_program_is_clean(kernel, file):
    report = diagnose(kernel, file).report
    assert report["verdict"] == "clean"
    assert "They agree in" in report["tried"][1]["outcome"]


def test_a_sample_of_planted_faults_is_found(kernel):
    bed, places = Bed(kernel), {}
    for mutant in shuffled(seed=2):
        if len(places) < SAMPLE and bed.plant(mutant):
            places[str(mutant)] = place(bed.diagnose(mutant), mutant)
    assert len(places) == SAMPLE
    assert sum(it is not None and it <= 3 for it in places.values()) >= 13, places


def test_a_stale_ghost_is_named_with_its_step_and_the_job_stands_there(kernel):
    cell = diagnose(kernel, "rod.c", flags="-DSKIPS=31")
    found, use = cause(cell), kernel.line("rod.c", "/* USE")
    assert (found["code"], found["line"], found["pass"]) == ("halo.stale", use, 31)
    assert "last exchanged in step 30" in found["message"]
    assert found["element"].startswith("u[")
    assert "picture: Around u[" in cell.text
    assert cell.report["stops"][0]["line"] == use
    (rank,) = found["ranks"]
    assert kernel.run("%print step").report["values"] == {str(rank): "31"}
    steps = kernel.run(f"%why {found['element']}").report["steps"]
    assert [it["pass"] for it in steps if it["what"] == "sent"] == [30]


def test_a_late_fault_in_a_large_run_is_closed_in_on(kernel):
    kernel.copy("diagnose/plate.c")
    kernel.edit("plate.c", "    exchange(k);", "    if (step != 211) exchange(k);")
    found = cause(kernel.run("%build plate.c\n%diagnose -n 4 ./plate 300 60"))
    assert (found["code"], found["pass"]) == ("halo.stale", 211)


@pytest.mark.parametrize(
    ("mark", "old", "new"),
    [
        ("// unpack", "hipMemcpy(u, in,", "if (step != 14) hipMemcpy(u, in,"),
        ("// pack", "hipMemcpy(out + 1,", "if (step != 14) hipMemcpy(out + 1,"),
        ("// pack", "u + n, sizeof", "u + n - 1, sizeof"),
        ("// unpack", "hipMemcpy(u, in,", "hipMemcpy(u, in + (step == 14),"),
        ("// unpack", "hipMemcpy(u, in,", "if (step < 3) hipMemcpy(u, in,"),
        # The run on one rank, which exchanges with itself, makes these mistakes too.
        ("// unpack", "hipMemcpy(u, in,", "hipMemcpy(u, in + 1,"),
        ("MPI_DOUBLE, right, 1,", "MPI_Sendrecv(out + 1,", "MPI_Sendrecv(out,"),
        ("in + 1, sizeof", "hipMemcpy(u + n + 1,", "hipMemcpy(u + n,"),
    ],
)
def test_an_exchange_that_is_written_out_in_the_time_loop(kernel, mark, old, new):
    kernel.copy("diagnose/line.hip")
    kernel.edit("line.hip", old, new)
    lines = named(cause(kernel.run("%build line.hip\n%diagnose -n 4 ./line")))
    assert lines[0] == kernel.line("line.hip", mark)
    assert kernel.line("line.hip", "int step") not in lines


@pytest.mark.parametrize("periods", ["{0, 0}", "{1, 1}"])
def test_two_receives_into_one_place_are_named(kernel, periods):
    kernel.copy("diagnose/plate.c")
    kernel.edit("plate.c", "periods[2] = {0, 0}", f"periods[2] = {periods}")
    kernel.edit("plate.c", "MPI_Irecv(&a[pitch + 0]", "MPI_Irecv(&a[pitch - 1]")
    lines = named(cause(kernel.run("%build plate.c\n%diagnose -n 4 ./plate")))
    assert kernel.line("plate.c", "&a[pitch - 1]") in lines[:2]


def test_a_wrong_ghost_is_not_taken_for_a_wrong_weight(kernel):
    kernel.copy("diagnose/slope.c")
    kernel.edit("slope.c", "MPI_Send(up,", "MPI_Send(down,")
    found = cause(kernel.run("%build slope.c\n%diagnose -n 2 ./slope"))
    assert found["code"] == "halo.mismatch"
    assert kernel.line("slope.c", "/* UP") in named(found)[:3]


def test_a_long_job_is_not_run_to_its_end(kernel):
    found = cause(diagnose(kernel, "rod.c", "2000000000", "-DSKIPS=31", "-n 2"))
    assert found["pass"] == 31


def test_a_local_index_in_a_condition(kernel):
    found = cause(diagnose(kernel, "rod.c", flags="-DLOCAL"))
    assert found["line"] == kernel.line("rod.c", "/* LOCAL")


@pytest.mark.parametrize("flags", ["", "-DIDLE"])
def test_a_stale_ghost_that_changes_nothing_is_no_fault(kernel, flags):
    assert diagnose(kernel, "rod.c", flags=flags).report["verdict"] == "clean"


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        ("-DGROWS", "grows with the ranks"),
        ("-DREFUSES", "on one rank fails"),
        ("-DSWEEPS", "Gauss-Seidel"),
        ("-DRANDOM", "random numbers"),
        ("-DBY_RANK", "from the rank"),
        ("--release", "no history"),
    ],
)
def test_what_cannot_be_compared_is_undecided(kernel, flags, why):
    cell = diagnose(kernel, "rod.c", flags=flags)
    assert (cell.report["verdict"], why in cell.text) == ("undecided", True), cell.text
    assert cell.report["needs"]
    assert all(it["severity"] == "warning" for it in cell.report["findings"])


@pytest.mark.parametrize(
    ("flags", "options"),
    [("-DGROWS", "--reference '90 384'"), ("-DREFUSES", "--reference-np 2")],
)
def test_a_reference_that_is_described_decides_it(kernel, flags, options):
    for fault, verdict in [("", "clean"), ("-DSKIPS=80", "fault")]:
        cell = diagnose(kernel, "rod.c", "90 96", f"{flags} {fault}", f"{options} -n 4")
        assert cell.report["verdict"] == verdict, cell.text


@pytest.mark.parametrize("flags", ["", "-DREAL=float -DTYPE=MPI_FLOAT"])
def test_reordered_sums_that_feed_back_are_no_fault(kernel, flags):
    assert diagnose(kernel, "conjugate.c", "200 40", flags).report["verdict"] == "clean"


@pytest.mark.parametrize("size", ["200 40 17", "4000 400 301"])
def test_a_fault_inside_an_inner_solver(kernel, size):
    found = cause(diagnose(kernel, "conjugate.c", size))
    assert (found["code"], found["line"]) == ("halo.stale", kernel.line("conjugate.c", "/* USE"))


def test_a_variable_that_threads_share(kernel):
    kernel.run("%env OMP_NUM_THREADS=4")
    kernel.copy("diagnose/plate.c")
    head = "  double source = 0.0;\n"
    kernel.edit("plate.c", head, head + "#pragma omp parallel for\n")
    found = cause(kernel.run("%build plate.c\n%diagnose ./plate 40 60"))
    assert found["code"] == "openmp.race"
    assert "source" in kernel.read("plate.c").splitlines()[found["line"] - 1]
    kernel.edit("plate.c", "parallel for", "parallel for private(source)")
    assert kernel.run("%build plate.c\n%diagnose ./plate 40 60").report["verdict"] == "clean"


@pytest.mark.parametrize(
    ("which", "mark"), [("sum", "/* ANY"), ("data", "/* DATA"), ("late", "/* ANY")]
)
def test_another_order_of_messages(kernel, which, mark):
    found = cause(diagnose(kernel, "orders.c", which, options="-n 3"))
    assert (found["code"], found["line"]) == ("mpi.race", kernel.line("orders.c", mark))
    mended = kernel.run(f"%diagnose -n 3 ./app {which} mended").report
    assert mended["verdict"] != "fault"
    assert "No change" in str(mended["tried"])


def test_a_wildcard_that_only_a_rank_one_step_ahead_leads_astray(kernel):
    found = cause(diagnose(kernel, "orders.c", "ring"))
    assert (found["code"], found["line"]) == ("mpi.race", kernel.line("orders.c", "/* LEFT"))
    assert "the job hangs" in found["message"]
    mended = kernel.run("%diagnose -n 4 ./app ring mended").report
    assert mended["verdict"] != "fault"
    assert "No change" in str(mended["tried"])


def test_launches_and_the_order_of_gpu_threads(kernel):
    found = cause(diagnose(kernel, "grids.hip", "short", options=""))
    lines = [kernel.line("grids.hip", it) for it in ["LAUNCH", "SHORT"]]
    assert (found["code"], named(found)[:2]) == ("gpu.short-launch", lines)
    assert cause(kernel.run("%diagnose ./app queue"))["code"] == "gpu.order"
    for innocent in ["parts", "stride", "exact"]:
        report = kernel.run(f"%diagnose ./app {innocent}").report
        assert (report["verdict"], report["tried"][-1]["outcome"]) == ("undecided", "No change")


def test_borders_are_checked_where_nothing_can_be_compared(kernel):
    kernel.copy("diagnose/plate.c")
    kernel.edit("plate.c", "nx = total_x / dims[0];", "nx = total_x;")
    kernel.edit("plate.c", "ny = total_y / dims[1];", "ny = total_y;")
    kernel.edit("plate.c", "MPI_Isend(&a[pitch + nx], 1", "MPI_Isend(&a[pitch + nx - 1], 1")
    found = cause(kernel.run("%build plate.c\n%diagnose -n 4 ./plate"))
    assert found["code"] == "halo.border"
    assert kernel.line("plate.c", "pitch + nx - 1") in named(found)[:3]


def test_a_rule_finds_what_is_the_same_on_any_number_of_ranks(kernel):
    kernel.build("diagnose/rod.c", options="-o app")
    at = f"rod.c:{kernel.line('rod.c', 'fprintf')}"
    kernel.run(f"%debug ./app\n%invariant --at {at} step < 9")
    assert cause(kernel.run("%diagnose ./app"))["code"] == "invariant.broken"
    assert kernel.run("%print step").report["values"] == {"0": "9"}


def test_a_crash_is_left_open(kernel):
    kernel.write("null.c", "int main(void) {\n  int *p = 0;\n  return *p;\n}\n")
    found = cause(kernel.run("%build null.c\n%diagnose ./null"))
    assert (found["code"], found["line"]) == ("crash.signal", 3)
    assert kernel.run("%print p").report["values"] == {"0": "0x0"}


@pytest.mark.parametrize(
    ("flags", "then"), [("", ""), ("-DSKIPS=31", "%kill"), ("-DSKIPS=31", "%continue")]
)
def test_files_and_output_are_those_of_one_run(kernel, flags, then):
    kernel.write("log", "old\n")
    stdout = diagnose(kernel, "rod.c", flags=flags).stdout + kernel.run(then or "%pwd").stdout
    assert kernel.read("log").split() == ["old", *map(str, range(1, 61))]
    assert stdout.count("energy") == 1
    assert sorted(it.name for it in kernel.folder.iterdir()) == ["app", "log", "rod.c"]


def test_it_shows_progress_and_can_be_interrupted(kernel):
    kernel.build("diagnose/rod.c", options="-o app")
    request = kernel.start("%diagnose -n 2 ./app 2000000000")
    kernel.follow(request, lambda it: "Comparing with" in str(it["content"]), 60)
    kernel.interrupt()
    assert kernel.finish(request).reply["status"] == "error"
    time.sleep(0.5)
    assert kernel.family() == []
    assert not list(kernel.folder.glob(".haloscope*"))


def test_the_command_line(kernel):
    kernel.build("diagnose/rod.c", options="-DSKIPS=31 -o app")
    result = haloscope("diagnose", "--json", "-n", "2", "./app", status=1, cwd=kernel.folder)
    assert json.loads(result.stdout)["findings"][0]["code"] == "halo.stale"
    assert "Leave out" in kernel.error("%diagnose --no-check ./app")


def test_a_lab_folds_the_lines(kernel):
    kernel.run("%lab start detective\n%solution --apply\n%check")
    cell = kernel.run("%diagnose -n 4 ./bloom")
    assert cause(cell)["code"] == "halo.stale"
    assert "bloom.c:" not in cell.text
    assert "mixing" in kernel.run("%explain").text
