"""CUDA Fortran, translated for gfortran and run on the virtual GPU."""

import itertools
import os

import pytest

from harness import Kernel, program


def printed(cell):
    return [" ".join(line.split()[1:]) for line in cell.stdout.splitlines()]


@pytest.mark.parametrize("options", ["", "--release"])
def test_every_feature_gives_its_value(kernel, options):
    kernel.build("models/features.CUF", options=options)
    cell = kernel.run("%run ./features")
    cube = itertools.product(range(1, 6), range(1, 5), range(1, 4))
    loop = sum((i + 32 * (j - 1)) * j for i in range(1, 33) for j in range(1, 33))
    assert printed(cell) == [
        f"cube {sum(100 * i + 10 * j + 2 * k + 1 for i, j, k in cube)} 547",
        "turn 0",
        f"mirror {2 * sum(t * -1.5 * (65 - t) for t in range(1, 65)):.0f}",
        "scan 28 528",
        f"gather {sum(range(161, 193))} {1 << 2 | 1 << 4} 48 3 7 50 100 150",
        "many 9881 9881",
        "api 0 1 1 8 8 42 T T",
        f"loop {loop}",
        "speaks 1 4 <<<; !",
        "speaks 2 4 <<<; !",
        "error T invalid configuration argument",
        "device 32 Haloscope virtual GPU",
    ]
    assert [f for f in cell.report["findings"] if f["severity"] == "error"] == []
    assert "virtual" in cell.report["device"]


@pytest.mark.parametrize("options", ["", "--release"])
def test_groups_attributes_and_nvfortrans_extensions(kernel, options):
    kernel.build("models/groups.cuf", "models/ranking.cuf", options=options)
    cell = kernel.run("%run ./groups")
    assert printed(cell) == [
        "ranks 48 1 32 96 55 10 16 96",
        "turned 500 1",
        f"staged 1 {sum(range(65))}",
        f"sizes 0 {48 * 4 + 8} {3 * 8 + 4}",
        "host T",
    ]
    assert cell.codes == []

    cell = kernel.run("%run ./groups two")
    assert "one block at a time" in cell.finding("gpu.launch-failed")["message"]
    assert cell.stdout == ""


@pytest.fixture(scope="module")
def bugs(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("bugs")) as kernel:
        kernel.build("models/bugs.cuf")
        yield kernel


@pytest.mark.parametrize(
    ("bug", "code", "marker", "words"),
    [
        ("end", "gpu.out-of-bounds", "! past the end", "threadIdx 37 of blockIdx 2"),
        ("start", "gpu.out-of-bounds", "! before the start", "0 in dimension 2 of `a`"),
        ("section", "gpu.out-of-bounds", "! a section", "threadIdx 100"),
        ("loop", "gpu.out-of-bounds", "! in a kernel loop", "subscript 101"),
        ("copy", "fortran.bounds", "! a copy of another", "(100/50)"),
        ("host", "gpu.host-access", "! a host array", "`a`"),
        ("value", "gpu.host-access", "! a host scalar", "`value`"),
        ("module", "gpu.host-access", "! a module's host", "`weights`"),
        ("race", "gpu.race", "! fills the tile", "no barrier"),
        ("block", "gpu.launch-failed", "! too many threads", "4096"),
    ],
)
def test_a_bug_is_a_finding_on_its_line(bugs, bug, code, marker, words):
    finding = bugs.run(f"%run ./bugs {bug}").finding(code)
    assert (finding["file"], finding["line"]) == ("bugs.cuf", bugs.line("bugs.cuf", marker))
    assert finding["severity"] == "error"
    assert words in finding["message"]


def test_a_store_out_of_bounds_is_left_out_and_the_program_goes_on(bugs):
    cell = bugs.run("%run ./bugs end")
    assert (printed(cell), cell.report["exit_codes"]) == (["sum 200"], {"0": 0})


def test_shared_memory_counted_in_elements_is_explained(bugs):
    cell = bugs.run("%run ./bugs bytes")
    assert set(cell.codes) == {"gpu.out-of-bounds"}
    assert "room for 1:16" in cell.text and "in bytes" in cell.text


def test_what_only_looks_like_a_bug_is_left_alone(bugs):
    cell = bugs.run("%run ./bugs innocent")
    assert (printed(cell), cell.codes) == (["sum 301"], [])


def test_a_stop_in_a_kernel_shows_each_threads_variables(kernel):
    kernel.build("models/stencil.cuf")
    store = kernel.line("stencil.cuf", "! the store")

    def value(expression):
        return kernel.run(f"%print {expression}").report["values"]["0"]

    kernel.run(f"%debug ./stencil\n%break stencil.cuf:{store} if i == 70\n%continue")
    names = ["threadIdx%x", "blockIdx%x", "blockDim%x", "tile(64)", "a(i)"]
    assert [value(name) for name in names] == ["6", "2", "64", "1280", "700"]
    frames = kernel.run("%stacks").report["groups"][0]["frames"]
    lines = [frame["line"] for frame in frames if frame["file"]]
    assert lines[:2] == [store, kernel.line("stencil.cuf", "! the launch")]
    assert "1280" in kernel.run("%view tile").text

    kernel.run("%next")
    assert value("b(i)") == "705"
    kernel.run("%focus --thread 40")
    assert [value("threadIdx%x"), value("i")] == ["41", "105"]
    assert kernel.run("%continue").report["state"] == "exited"


def test_a_breakpoint_stops_once_for_each_warp(kernel):
    kernel.build("models/stencil.cuf")
    kernel.run("%debug ./stencil\n%break smooth if blockIdx%x == 3")
    for thread in ["1", "33"]:
        assert "! first statement" in kernel.run("%continue").text
        assert kernel.run("%print threadIdx%x").report["values"] == {"0": thread}
    assert kernel.run("%continue").report["state"] == "exited"


def test_a_trace_probes_a_running_kernel(kernel):
    kernel.build("models/stencil.cuf")
    line = kernel.line("stencil.cuf", "! after the store")
    kernel.run(f"%debug ./stencil\n%trace stencil.cuf:{line} i, b(i) if t == 64")
    cell = kernel.run("%continue")
    assert all(str(640 * block + 325) in cell.text for block in range(4))


def test_optimised_kernels_get_a_note(kernel):
    kernel.build("models/stencil.cuf", options="--release")
    assert "optimized out" in kernel.run("%debug ./stencil").text
    kernel.build("models/stencil.cuf")
    assert "optimized out" not in kernel.run("%debug ./stencil").text


def test_ranks_use_a_kernel_from_another_file(kernel):
    kernel.build("models/ranks.cuf", "models/adding.cuf")
    cell = kernel.run("%run -n 2 ./ranks")
    assert (cell.stdout, cell.codes) == ("[0-1]   3  5  7  9\n", [])


def test_a_makefile_written_for_nvfortran_builds(kernel):
    kernel.copy("models/stencil.cuf")
    (kernel.folder / "Makefile").write_text(
        "stencil: stencil.o\n\tnvfortran -cuda -o $@ $^\n"
        "%.o: %.cuf\n\tpgf90 -fast -Mcuda=cc80 -Minfo=all -c $<\n"
    )
    assert printed(kernel.run("%build .\n%run ./stencil")) == ["329216"]


def test_a_file_saved_on_windows_under_an_odd_name_keeps_its_lines(kernel):
    text = (program("models/bugs.cuf")).read_text().replace("  ", "\t").replace("\n", "\r\n")
    (kernel.folder / "größe 2.cuf").write_bytes(b"\xef\xbb\xbf" + text.encode())
    finding = kernel.run("%build 'größe 2.cuf' -o p\n%run ./p end").finding("gpu.out-of-bounds")
    assert finding["file"] == "größe 2.cuf"
    assert finding["line"] == kernel.line("größe 2.cuf", "! past the end")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("t = threadIdx%x", "tt = threadIdx%x", "no IMPLICIT type"),
        ("t = threadIdx%x", "t = __match_any(1)", "`__match_any` is not supported"),
        ("  use stencil", "  use cublas", "`cublas` comes with nvfortran"),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_line(kernel, old, new, words):
    text = (program("models/stencil.cuf")).read_text()
    (kernel.folder / "a.cuf").write_text(text.replace(old, new))
    cell = kernel.execute("%build a.cuf")
    first = cell.report["findings"][0]
    assert (cell.reply["status"], first["line"]) == ("error", kernel.line("a.cuf", new))
    assert words in first["message"]


def test_nvfortran_is_used_for_a_real_gpu(kernel):
    """A script stands in for nvfortran: this shows only the commands that it gets."""
    kernel.copy("models/stencil.cuf")
    stand_in = kernel.folder / "bin" / "nvfortran"
    stand_in.parent.mkdir()
    kernel.run("%env PATH=/usr/bin:/bin")
    assert "HPC SDK" in kernel.error("%build --gpu nvidia stencil.cuf")

    stand_in.write_text('#!/bin/sh\necho "$@" >> commands\n')
    stand_in.chmod(0o755)
    kernel.run(f"%env PATH='{stand_in.parent}{os.pathsep}/usr/bin:/bin'")
    kernel.run("%build --gpu nvidia --arch sm_90 stencil.cuf")
    compile, link = (kernel.folder / "commands").read_text().splitlines()
    assert compile.startswith("-cuda -gpu=debug -gpu=cc90") and "-c stencil.cuf" in compile
    assert link.startswith("-cuda") and "-o stencil" in link
