"""Kernels and device memory through cuda-gdb and rocgdb, on a machine with no GPU.

The runtime and both debuggers are stand-ins: see programs/gpu/vendor/stand_in_gdb.py.
"""

from pathlib import Path

import pytest

RUNTIMES = {"cuda-gdb": "libcudart.so.13", "rocgdb": "libamdhip64.so.6"}
both = pytest.mark.parametrize("debugger", RUNTIMES)


def stop(kernel, debugger, marker, use=None, ranks=2):
    names = ["device.c", "kernel.cpp", "stand_in_gdb.py", "cuda-gdb.mi"]
    kernel.copy(*(f"gpu/vendor/{name}" for name in names))
    kernel.run(f"""%%bash
        cc -shared -fPIC device.c -o {RUNTIMES[debugger]}
        c++ -g kernel.cpp ./{RUNTIMES[debugger]} -o kernel
        chmod +x stand_in_gdb.py && ln -s stand_in_gdb.py {debugger}""")
    folder = kernel.run("!pwd").stdout.strip()
    kernel.run(f"%env HALOSCOPE_GPU=nvidia\n%env HALOSCOPE_GPU_GDB={use or f'{folder}/{debugger}'}")
    line = kernel.line("kernel.cpp", marker)
    return kernel.run(f"%debug -n {ranks} ./kernel\n%break kernel.cpp:{line}\n%continue")


def value(kernel, expression):
    (text,) = set(kernel.run(f"%print {expression}").report["values"].values())
    return text


@both
def test_a_kernels_stack_goes_on_to_the_host(kernel, debugger):
    (where,) = stop(kernel, debugger, "@store").report["stops"]
    assert (where["gpu"]["kernel"], where["gpu"]["grid"]) == ("scale", [5, 1, 1])
    (group,) = kernel.run("%stacks").report["groups"]
    lines = [frame["line"] for frame in group["frames"] if frame["file"]]
    assert lines == [kernel.line("kernel.cpp", it) for it in ["@store", "@launch"]]
    assert value(kernel, "z[21]") == "42"
    assert kernel.run("%frame up\n%print n").report["values"]["1"] == "2048"
    (back,) = kernel.run("%frame down\n%finish").report["stops"]
    assert (back["function"], back["reason"], back["gpu"]) == ("main", "finish", None)
    assert kernel.run("%continue").report["exit_codes"] == {"0": 0, "1": 0}


@both
def test_the_focus_moves_to_any_thread_on_the_device(kernel, debugger):
    stop(kernel, debugger, "@store")
    cell = kernel.run("%focus --block 1 --thread 70")
    wavefront = {"cuda-gdb": "wavefront 2, lane 6", "rocgdb": "wavefront 1, lane 6"}[debugger]
    assert wavefront in cell.text and not cell.report["ran_on"]
    assert value(kernel, "block * 256 + thread") == "326"

    rows = [" ".join(row.split()) for row in kernel.run("%threads").text.splitlines()]
    assert {"0 all all running", "2 to 3 all all running"} <= set(rows)
    if debugger == "cuda-gdb":
        # The recording is of programs/debug/scale.hip.
        assert {"1 2 64-95 scale.hip:16 ← thread 70", "4 all all finished"} <= set(rows)
        assert "has finished" in kernel.run("%focus --block 4").text
    else:
        assert f"1 1 64-126 kernel.cpp:{kernel.line('kernel.cpp', '@store')} ← thread 70" in rows
        assert "1 1 127 waiting for its wavefront to leave a branch" in rows
    assert "no block 5" in kernel.error("%focus --block 5")


def test_the_host_sees_the_devices_values_and_never_zeros_in_their_place(kernel):
    stop(kernel, "cuda-gdb", "@after", ranks=1)
    assert value(kernel, "z[3] + z[2000]") == "4006"
    assert value(kernel, "z[1022]@4") == "{2044, 2046, 2048, 2050}"
    assert "no memory there" in kernel.run("%print z[600000]").text
    assert "only a kernel's frame can change" in kernel.run("%print z[3] = 1").text
    assert "lives on the GPU" in kernel.run("%print table").text

    kernel.run("%grid --cells 64,32 --origin 0,0 --ghost 0")
    assert kernel.run("%invariant sum(z) == 4192256").codes == []
    assert kernel.run("%invariant max(z) < 4094").codes == ["invariant.broken"]
    assert "no memory there" in kernel.error("%grid --cells 1024,600 --origin 0,0\n%view z")
    assert "lives on the GPU" in kernel.error("%grid --cells 4 --origin 0\n%view table")


@pytest.mark.parametrize(
    ("debugger", "use", "why"),
    [("cuda-gdb", "none", "takes cuda-gdb"), ("rocgdb", None, "no memory there")],
)
def test_device_memory_that_cannot_be_read_is_said_to_be_so(kernel, debugger, use, why):
    stop(kernel, debugger, "@after", use, ranks=1)
    assert why in kernel.run("%print z[3]").text
    assert why in kernel.error("%grid --cells 64,32 --origin 0,0\n%view z")


def test_scripts_do_not_share_a_cuda_gdb_that_stands_in_for_gdb(kernel):
    """It would hang the first of them to load the driver."""
    kernel.copy("gpu/vendor/stand_in_gdb.py", "gpu/vendor/cuda-gdb.mi")
    kernel.write("two.py", "number = 5\nprint(number)\n")
    kernel.run("!chmod +x stand_in_gdb.py && ln -s stand_in_gdb.py cuda-gdb")
    kernel.run('%env HALOSCOPE_GDB="$PWD/cuda-gdb"')
    kernel.run("%debug -n 2 python3 two.py\n%next")
    assert value(kernel, "number") == "5"
    ranks = [it for it in kernel.family() if it.cmdline()[1:] == ["two.py"]]
    states = [Path(f"/proc/{it.pid}/status").read_text() for it in ranks]
    assert len({it.split("TracerPid:")[1].split()[0] for it in states}) == 2


def test_a_condition_on_the_host_sees_device_memory(kernel):
    stop(kernel, "cuda-gdb", "@launch")
    after = kernel.line("kernel.cpp", "@after")
    kernel.run(f"%break kernel.cpp:{after} if z[3] == 0\n%break kernel.cpp:{after} if z[3] == 6")
    assert "breakpoint 3 " in kernel.run("%continue").text
    assert kernel.run("%break").report["breakpoints"][1]["hits"] == {}
