"""OpenMP offload with clang, on its host device."""

import pytest

from harness import Kernel


@pytest.fixture(scope="module")
def maps(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("my maps")) as kernel:
        kernel.build("models/maps.c")
        yield kernel


def test_maps_and_copies_are_listed_by_line_and_variable(maps):
    cell = maps.run("%run ./maps")
    assert (cell.stdout, cell.codes) == ("[0] b[9] = 81\n", [])
    assert "virtual" in cell.report["device"]

    def counts(marker, variable, kind):
        wanted = (maps.line("maps.c", marker), f"{variable}[0:N]", kind)
        (row,) = [r for r in cell.report["maps"] if (r["line"], r["variable"], r["map"]) == wanted]
        return [
            row[name] for name in ["bytes", "passes", "allocations", "to_target", "from_target"]
        ]

    assert counts("// outer", "a", "to") == [800, 1, 1, 1, 0]
    assert counts("// outer", "scratch", "alloc") == [800, 1, 1, 0, 0]
    assert counts("// inner", "out", "from") == [800, 4, 0, 0, 0]
    assert counts("// update", "b", "from") == [800, 1, 0, 0, 1]


@pytest.mark.parametrize(("way", "marker"), [("to", "// only to"), ("no-update", "// entered")])
def test_reading_what_was_never_copied_back_is_an_error(maps, way, marker):
    cell = maps.run(f"%run -n 2 ./maps {way}")
    finding = cell.finding("offload.not-copied-back")
    assert cell.stdout == "[0-1] b[9] = 0\n"
    assert (finding["severity"], finding["ranks"]) == ("error", [0, 1])
    assert (finding["variable"], finding["line"]) == ("b[0:N]", maps.line("maps.c", marker))
    assert finding["related"][0]["line"] == maps.line("maps.c", "// the read")


def test_a_change_that_the_host_never_looks_at_is_a_warning(maps):
    assert (
        maps.run("%run ./maps unread").finding("offload.not-copied-back")["severity"] == "warning"
    )


def test_a_pointer_that_nothing_maps_is_noticed(maps):
    findings = maps.run("%run ./maps pointer").report["findings"]
    assert {f["line"] for f in findings} == {maps.line("maps.c", "// no map")}
    assert {(f["code"], f["variable"]) for f in findings} == {
        ("offload.unmapped", "a"),
        ("offload.unmapped", "b"),
    }


def test_the_device_can_be_chosen(maps):
    assert "device 2" in maps.run("%run --device 2 ./maps").report["device"]
    # With one memory, the missing copy does no harm.
    cell = maps.run("%run --device host ./maps to")
    assert (cell.stdout, cell.codes) == ("[0] b[9] = 81\n", [])
    assert cell.report["device"] == "the host itself: target regions were not offloaded"
    assert "a number" in maps.error("%run --device gpu ./maps")
    assert "uses neither" in maps.error("%run --device 1 true")


def test_an_old_variable_gets_its_present_name(maps):
    cell = maps.run("%env LIBOMPTARGET_DEVICETYPE=cpu\n%run ./maps")
    maps.run("%env --unset LIBOMPTARGET_DEVICETYPE")
    assert cell.finding("env.obsolete")["now"] == "OMP_TARGET_OFFLOAD"


def test_a_stop_in_a_target_region_shows_the_devices_data(maps):
    line = maps.line("maps.c", "// in the region")
    cell = maps.run(f"%debug ./maps no-update\n%break maps.c:{line} if i == 7\n%continue")
    assert cell.report["state"] == "stopped"
    assert maps.run("%print x + in[9]").report["values"] == {"0": "16"}
    assert "99" in maps.run("%view in --shape 100").text
    maps.run(f"%delete\n%trace maps.c:{line} x * 1001 if i == 8")
    assert "8008" in maps.run("%continue").text


def test_archer_finds_a_missing_reduction_and_accepts_the_clause(kernel):
    kernel.build("models/sum.cpp", options="--races")
    cell = kernel.run("%run ./sum")
    assert cell.finding("openmp.race")["line"] == kernel.line("sum.cpp", "// no reduction")
    assert cell.stderr == ""
    cell = kernel.run("%run ./sum with-reduction")
    assert (cell.stdout, cell.codes) == ("[0] sum 2000\n", [])


def test_an_optimised_build_still_lists_its_maps_and_says_what_is_hidden(kernel):
    kernel.build("models/sum.cpp", options="--release")
    assert "optimized out" in kernel.run("%debug ./sum with-reduction").text
    cell = kernel.run("%continue")
    assert cell.stdout == "[0] sum 2000\n"
    assert "data[0:1000]" in [row["variable"] for row in cell.report["maps"]]


def test_options_for_another_model_are_refused(kernel):
    kernel.copy("launch/ring.c")
    assert "is for SYCL" in kernel.error("%build --aot ring.c")
    assert "is for OpenMP" in kernel.error("%build --races ring.c")
