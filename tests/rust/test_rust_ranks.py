"""Rust programs as ranks. Compiled dependencies are in the cache that all tests share."""

import re

import numpy as np
import pytest

from harness import MPIS, ROOT

# The first build for an MPI makes its bindings.
COLD = 900
pytestmark = pytest.mark.timeout(2 * COLD)


def line_of(cell, marker):
    (number,) = [number for number, line in enumerate(cell.splitlines(), 1) if marker in line]
    return number


def write_project(folder, main):
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text('[package]\nname = "app"\nedition = "2024"\n')
    (folder / "src" / "main.rs").write_text(main)


@pytest.mark.parametrize("mpi", MPIS)
def test_statements_have_world_ready(kernel, mpi):
    cell = kernel.run(
        f"""%%mpi -n 3 --mpi {mpi} -- -v
        let mut sum = 0;
        world.all_reduce_into(&world.rank(), &mut sum, mpi::collective::SystemOperation::sum());
        let library = mpi::environment::library_version().unwrap();
        println!("{{sum}} {{:?}} {{:.5}}", std::env::args().nth(1), library);""",
        COLD,
    )
    name = {"openmpi": "Open", "mpich": "MPICH"}[mpi]
    assert cell.stdout.strip() == f'[0-2] 3 Some("-v") {name}'
    assert (cell.report["exit_codes"], cell.codes) == ({"0": 0, "1": 0, "2": 0}, [])


def test_errors_point_at_the_cells_lines(kernel):
    code = '%%mpi -n 2\nlet a = 1;\nprintln!("{missing}");\nlet text: String = a;'
    cell = kernel.execute(code, COLD)
    assert cell.reply["status"] == "error"
    missing, mismatch = cell.report["findings"]
    assert (missing["line"], mismatch["line"]) == (line_of(code, "missing"), line_of(code, "text"))
    assert "expected `String`, found integer" in mismatch["message"]
    assert ".to_string()" in mismatch["message"]


def test_a_whole_program_deadlocks_at_its_own_line(kernel):
    code = """%%mpi -n 2
    use mpi::traits::*;
    fn main() {
        let universe = mpi::initialize().unwrap();
        let world = universe.world();
        let other = world.process_at_rank(1 - world.rank());
        let (value, _) = other.receive::<i32>();
        other.send(&value);
    }"""
    cell = kernel.run(code, COLD)
    deadlock = cell.finding("mpi.deadlock")
    assert (cell.report["state"], deadlock["ranks"]) == ("deadlocked", [0, 1])
    assert (deadlock["file"], deadlock["line"]) == (".haloscope/cell.rs", line_of(code, "receive"))


def test_a_panic_stops_its_rank_at_its_line(kernel):
    code = """%%mpi -n 2
    let cells = vec![0.5];
    let index = world.rank() as usize;
    println!("{}", cells[index]);
    world.barrier();"""
    crash = kernel.run(code, COLD).finding("crash.signal")
    assert (crash["ranks"], crash["line"]) == ([1], line_of(code, "println"))
    assert kernel.run("%print --ranks 1 index").report["values"] == {"1": "1"}


def test_breakpoints_and_views(kernel):
    code = """%%mpi -n 2 --debug
    use ndarray::{Array2, s};
    struct Plate { heat: Array2<f32> }
    #[allow(unused_variables)]
    fn look(slice: &[f64], vector: &Vec<f64>, plate: &Plate, sums: &mut [[i32; 2]]) {
        let turned = plate.heat.t();
        let sparse = plate.heat.slice(s![..;-1, 1..;2]);
        let any = plate.heat.clone().into_dyn();
        let shared = plate.heat.to_shared();
        let (borrowed, bare): (_, &ndarray::ArrayRef2<f32>) = (&shared, &turned);
        std::hint::black_box((&turned, &sparse, &any, borrowed, bare)); // LOOK
    }
    let vector: Vec<f64> = (0..6).map(|i| f64::from(i + 10 * world.rank())).collect();
    let heat = Array2::from_shape_fn((3, 4), |(j, i)| (4 * j + i) as f32);
    look(&vector[2..5], &vector, &Plate { heat }, &mut [[1, 2], [3, 4], [5, 6]]);"""
    assert kernel.run(code, COLD).report["state"] == "stopped"
    kernel.run(f"%break cell.rs:{line_of(code, 'LOOK')}\n%continue")
    heat = np.arange(12).reshape(3, 4)
    expected = {
        "slice": [12, 13, 14],
        "vector": range(10, 16),
        "plate.heat": heat,
        "turned": heat.T,
        "sparse": heat[::-1, 1::2],
        "any": heat,
        "shared": heat,
        "borrowed": heat,
        "bare": heat.T,
        "sums": [[1, 2], [3, 4], [5, 6]],
    }
    for name, values in expected.items():
        kernel.run(f"%view --ranks 1 {name} --save seen.npy")
        np.testing.assert_array_equal(np.load(kernel.folder / "seen.npy"), values, name)


def test_each_listed_call_of_hip_sys_works_on_the_virtual_gpu(kernel):
    kernel.copy("rust/hip_calls.rs", "rust/kernels.hip")
    kernel.run("%build hip_calls.rs kernels.hip", COLD)
    cell = kernel.run("%run ./hip_calls")
    assert (cell.report["exit_codes"], cell.codes) == ({"0": 0}, []), cell.stderr
    manual = (ROOT / "docs" / "rust.md").read_text()
    table = manual[manual.index("| Purpose | Calls |") :].split("\n\n")[0]
    assert set(re.findall(r"hip\w+", cell.stdout)) == set(re.findall(r"hip\w+", table))


def test_a_cell_launches_kernels_and_their_faults_are_found(kernel):
    kernel.copy("rust/kernels.hip")
    cell = kernel.run(
        """%%mpi -n 1 --hip kernels.hip
        use hip_sys::hiprt::*;
        unsafe extern "C" { fn launch_scale(values: *mut f64, factor: f64, count: i32); }
        let mut values = std::ptr::null_mut();
        unsafe {
            hipMalloc(&mut values, 80);
            hipMemset(values, 0, 80);
            launch_scale(values.cast(), 2.0, 11);
            hipFree(values);
        }""",
        COLD,
    )
    found = {(f["code"], f["file"], f["line"]) for f in cell.report["findings"]}
    assert found == {("gpu.out-of-bounds", "kernels.hip", kernel.line("kernels.hip", "SCALES"))}


def test_copies_of_a_project_stay_apart_in_the_shared_cache(kernel):
    # Both are older than either build, which is when cargo alone would mix them up.
    for name in ["one", "two"]:
        write_project(kernel.folder / name, f'fn main() {{ println!("{name}"); }}')
    for name in ["one", "two"]:
        assert kernel.run(f"%build {name}").report["programs"] == [f"{name}/target/debug/app"]
        assert kernel.run(f"%run {name}/target/debug/app").stdout.split()[-1] == name


def test_faults_of_a_project_have_their_place(kernel):
    write_project(kernel.folder / "app", 'fn main() {\r\n\tassert_eq!(1, "1");\r\n}\r\n')
    finding = kernel.execute("%build app").finding("build.diagnostic")
    assert (finding["file"], finding["line"]) == ("app/src/main.rs", 2)
    (kernel.folder / "app" / "Cargo.toml").write_text("[package]\nname = app\n")
    finding = kernel.execute("%build app").finding("build.diagnostic")
    assert (finding["file"], finding["line"]) == ("app/Cargo.toml", 2)
    kernel.run("%env PATH=/nowhere")
    assert "rustup" in kernel.error("%%mpi\nworld.barrier();")
