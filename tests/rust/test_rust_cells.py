"""Rust cells, evaluated by the real evcxr. It takes seconds to start, so most share a kernel."""

import base64
import io
import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from PIL import Image

from harness import Kernel, still_alive

# The first cell to name ndarray or plotters compiles them.
COLD = 900
pytestmark = pytest.mark.timeout(2 * COLD)


@pytest.fixture(scope="module")
def rust(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rust") / "my work"
    folder.mkdir()
    with Kernel(folder) as kernel:
        yield kernel


def result(cell):
    (shown,) = cell.of_type("execute_result")
    return shown["data"]


def value(kernel, code, timeout=COLD):
    return result(kernel.run(code, timeout))["text/plain"]


def pictures(cell):
    encoded = re.findall(r'data:image/png;base64,([^"]+)', cell.html)
    return [Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB") for png in encoded]


def helpers(kernel):
    return [p for p in kernel.process.children(recursive=True) if "rust" in p.name()]


def test_the_first_rust_cell_starts_evcxr_and_variables_persist(rust):
    rust.run("%pwd")
    assert helpers(rust) == []
    first = rust.run("let sizes = vec![3, 4, 5];\r\nfn twice(n: i32) -> i32 { 2 * n }")
    shown = first.of_type("display_data", "update_display_data")
    assert any("Starting Rust" in part["data"].get("text/plain", "") for part in shown)
    assert first.stderr == ""
    assert value(rust, "twice(sizes.iter().sum())") == "24"
    assert "sizes: Vec<i32>" in value(rust, ":vars")


def test_output_of_any_shape_arrives(rust):
    cell = rust.run(
        """use std::io::Write;
        eprintln!("careful");
        std::io::stdout().write_all(b"caf\\xe9\\nno end")?;
        std::io::stdout().flush()?;"""
    )
    assert (cell.stdout, cell.stderr) == ("caf\ufffd\nno end", "careful\n")


def test_rich_display(rust):
    cell = rust.run(
        r"""struct Bold(&'static str);
        impl Bold {
            fn evcxr_display(&self) {
                println!("EVCXR_BEGIN_CONTENT text/html\n<b>{}</b>\nEVCXR_END_CONTENT", self.0);
            }
        }
        Bold("first").evcxr_display();
        Bold("last")"""
    )
    assert {"text/html": "<b>first</b>"} in [part["data"] for part in cell.of_type("display_data")]
    assert result(cell) == {"text/html": "<b>last</b>"}


def test_compiler_errors_have_their_spans(rust):
    cell = rust.execute('let größe = 1;\nlet _ = größe; let wrong: u8 = "<i>";')
    assert cell.reply["evalue"] == "line 2: mismatched types"
    (error,) = cell.report["errors"]
    assert (error["code"], error["line"], error["column"]) == ("E0308", 2, 32)
    source, marks = [line for line in cell.text.splitlines() if " | " in line][:2]
    assert marks.index("^^^^^ expected `u8`, found `&str`") == source.index('"<i>"')
    assert "<i>" not in cell.html


def test_completion_knows_earlier_variables(rust):
    rust.run("let densities = vec![1.0_f64];")
    code = "let é = densities.is_em"
    reply = rust.client.complete(code, reply=True, timeout=180)["content"]
    assert reply["matches"] == ["is_empty()"]
    assert code[reply["cursor_start"] : reply["cursor_end"]] == "is_em"


def test_cells_follow_the_folder_and_environment_and_take_dependencies(rust):
    crate = rust.folder / "own crate"
    (crate / "src").mkdir(parents=True)
    (crate / "Cargo.toml").write_text('[package]\nname = "own"\nedition = "2024"\n')
    (crate / "src" / "lib.rs").write_text("pub const ANSWER: u8 = 42;")
    assert value(rust, ':dep own = { path = "own crate" }\nown::ANSWER') == "42"
    rust.run('%cd "own crate"\n%env DECK=blast')
    code = '(std::path::Path::new("src/lib.rs").exists(), std::env::var("DECK"))'
    assert value(rust, code) == '(true, Ok("blast"))'
    rust.error("std::process::exit(1);")
    assert value(rust, code) == '(true, Ok("blast"))'
    rust.run("%cd ..")


def test_mishaps_say_what_was_lost_and_leave_the_job_alone(rust):
    rust.build("launch/ring.c")
    rust.run("%debug -n 2 ./ring")
    rust.run("let kept = vec![1];")
    message = rust.error("let fresh = 1;\nlet beyond = kept[fresh];")
    assert "panicked at line 2" in message
    assert "index out of bounds" in message
    assert "Earlier variables are kept" in message
    assert "`?` ended the cell" in rust.error('let number: u8 = "x".parse()?;')
    assert value(rust, "kept") == "[1]"

    crash = rust.execute("unsafe { (8 as *mut u8).write_volatile(1) };")
    assert re.search(r"crashed\. Variables lost: .*\bkept\b", crash.reply["evalue"])
    assert "Segmentation fault" in crash.stderr

    rust.run("let second = 2;")
    request = rust.start('println!("spinning"); loop { std::thread::park(); }')
    rust.await_output(request, "spinning")
    rust.interrupt()
    cell = rust.finish(request)
    assert (cell.reply["ename"], cell.stderr) == ("Interrupted", "Variables lost: second.\n")

    assert value(rust, "1 + 1") == "2"
    assert set(rust.run("%continue").report["exit_codes"].values()) == {0}


def test_an_interrupted_compilation_costs_nothing(rust):
    rust.run("let kept = 7;")
    request = rust.start("#[allow(long_running_const_eval)]\nconst NEVER: u8 = loop {};\nNEVER")
    deadline = time.monotonic() + 60
    while not (compilers := [p for p in helpers(rust) if p.name() == "rustc"]):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    rust.interrupt()
    assert rust.finish(request).stderr == "Earlier variables are kept.\n"
    assert still_alive(compilers) == []
    assert value(rust, "kept") == "7"


def test_a_pulled_fortran_field_sums_to_the_invariant_and_plots(rust):
    rust.build("rust/strips.f90")
    rust.run(f"%debug -n 3 ./strips\n%break strips.f90:{rust.line('strips.f90', 'READY')}")
    rust.run("%continue\n%grid --cells nx,ny --origin left,1 --ghost 1")
    pulled = rust.run("%pull density\n%pull 2 * density as doubled", COLD)
    assert pulled.report["shape"] == [5, 12]
    checked = rust.run("%invariant mass: sum(density) > 0").report
    mass = checked["rules"][0]["value"]
    assert mass == sum(i + 100 * j + 0.25 for i in range(1, 13) for j in range(1, 6))
    assert value(rust, "(density.sum(), doubled.sum(), density[[1, 10]])") == str(
        (mass, 2 * mass, 211.25)
    )
    assert value(rust, 'last_report()["rules"][0]["value"] == density.sum()') == "true"

    cell = rust.run(
        """use plotters::prelude::*;
        view(&density).title("density");
        figure((400, 300), |area| {
            let mut chart = ChartBuilder::on(&area)
                .caption("First row", ("sans-serif", 20))
                .build_cartesian_2d(0..12_usize, 100.0..115.0)?;
            let row = density.row(0).to_vec();
            chart.draw_series(LineSeries::new(row.into_iter().enumerate(), RED))?;
            Ok(())
        })"""
    )
    heat_map, plot = pictures(cell)
    assert len(heat_map.getcolors(1 << 24)) > 50
    assert plot.size == (400, 300)
    assert any(red > 200 and blue < 100 for _, (red, _, blue) in plot.getcolors(1 << 24))
    assert plot.crop((0, 0, 400, 25)).convert("L").getextrema()[0] < 100, "no caption"

    rust.run("%pull left\n%pull --ranks 1 density as block")
    assert (
        value(rust, "(left.to_vec(), block[[1, 1]], block.dim())") == "([1, 5, 9], 105.25, (7, 6))"
    )
    assert "as NAME" in rust.error("%pull density + 1")
    assert "not a name" in rust.error("%pull density as fn")


def test_without_a_toolchain_the_cell_says_how_to_get_one(kernel):
    kernel.run("%env PATH=/nowhere")
    assert "rustup" in kernel.error("1 + 1")
    kernel.run("%pwd")


def test_without_the_library_source_typed_variables_still_work(kernel, tmp_path):
    """A stand-in for rustc names a sysroot that has no source."""
    stand_in = tmp_path / "rustc"
    stand_in.write_text(
        f'#!/bin/sh\ncase "$1" in --print=sysroot) echo /;; --version) echo rustc 0;;\n'
        f'*) exec {shutil.which("rustc")} "$@";; esac\n'
    )
    stand_in.chmod(0o755)
    kernel.run(f"%env PATH={tmp_path}:$PATH\n%env RUST_SRC_PATH=/nowhere")
    assert "rust-src" in kernel.run("let typed: Vec<u8> = vec![1];").stderr
    assert "rust-src" in kernel.error("let untyped = typed.clone();")
    assert value(kernel, "typed") == "[1]"

    processes = helpers(kernel)
    assert len(processes) == 3
    request = kernel.start('println!("spinning"); loop { std::thread::park(); }')
    kernel.await_output(request, "spinning")
    kernel.process.kill()
    assert still_alive(processes) == []


def test_cells_run_with_the_cache_beside_the_toolchain(tmp_path):
    """As in a user's home, where a run path relative to the cache matters."""
    with (
        tempfile.TemporaryDirectory(dir=Path.home()) as cache,
        Kernel(tmp_path, env={"XDG_CACHE_HOME": cache}) as kernel,
    ):
        assert result(kernel.run("6 * 7"))["text/plain"] == "42"
