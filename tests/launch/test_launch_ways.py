"""Each way to launch a program, with each magic that looks at it."""

import pytest

BOTH = "%build slab.c smooth.c"
LIBRARY = (
    "!gcc -g -shared -fPIC smooth.c -o libsmooth.so\n"
    "!mpicc -g slab.c -o slab -L. -lsmooth '-Wl,-rpath,$ORIGIN'"
)
WAYS = {
    "plain": (BOTH, "./slab"),
    "script": (BOTH, "./go.sh"),
    "script with exec": (BOTH, "./exec.sh"),
    "sh -c": (BOTH, """sh -c './slab "$0"; true'"""),
    "env": (BOTH, "env LEVEL=1 ./slab"),
    "taskset": (BOTH, "taskset -c 0-255 ./slab"),
    "timeout": (BOTH, "timeout 600 ./slab"),
    "shared library": (LIBRARY, "./slab"),
    "--memory": (BOTH, "--memory ./slab"),
    "--memory and a script": (BOTH, "--memory ./go.sh"),
    "--release": (f"{BOTH} --release", "./slab"),
    "MPICH": (f"{BOTH} --mpi mpich", "./slab"),
    "MPICH and a script": (f"{BOTH} --mpi mpich", "./go.sh"),
    "threads": (f"{BOTH} -fopenmp", "./slab"),
    "AddressSanitizer": (f"{BOTH} -fsanitize=address", "./slab"),
}


@pytest.mark.parametrize("way", WAYS)
def test_every_look_works(kernel, way):
    build, command = WAYS[way]
    kernel.copy("launch/slab.c", "launch/smooth.c")
    kernel.write("go.sh", '#!/bin/bash\nhere=$(dirname "$0")\n"$here/slab" "$@"\necho after\n')
    kernel.write("exec.sh", '#!/bin/sh\nexec ./slab "$@"\n')
    kernel.run(build)
    cell = kernel.run(f"%run -n 2 {command} right")
    assert ("done" in cell.stdout, cell.report["exit_codes"]) == (True, {"0": 0, "1": 0})
    assert (cell.codes, cell.report.get("unchecked")) == ([], None)

    line = kernel.line("slab.c", "// exchanged")
    kernel.run(f"%debug -n 2 {command} slip\n%break slab.c:{line}\n%continue\n%delete")
    (group,) = kernel.run("%stacks").report["groups"]
    assert group["frames"] == [{"function": "main", "file": "slab.c", "line": line}]
    assert kernel.run("%print first").report["values"] == {"0": "0", "1": "6"}
    assert kernel.run("%locals").report["variables"]["step"] == {"0": "1", "1": "1"}
    assert "// exchanged" in kernel.run("%frame").text
    assert "slab.c" in kernel.run("%threads").text
    assert "in 4 messages" in kernel.run("%queues").text
    kernel.run("%grid --cells 6 --origin first --ghost 1 --periodic x")
    view = kernel.run("%view slab").report
    assert (view["min"]["value"], view["max"]["value"]) == (1, 144)
    assert kernel.run("%halo slab").report["compared"] == 4
    assert kernel.run("%invariant sum(slab) == 650").codes == []

    assert "in `smooth`" in kernel.run("%break smooth\n%continue").text
    assert "slab.c" in kernel.run("%delete\n%frame 1").text
    kernel.run("%watch step\n%continue\n%delete")
    assert kernel.run("%print step").report["values"] == {"0": "2", "1": "2"}
    found = kernel.run(f"%halo slab --at slab.c:{line} --continue").finding("halo.mismatch")
    assert (found["ranks"], found["side"], found["pass"]) == ([0], "x-", 2)
    assert kernel.run("%continue").report["state"] == "exited"

    kernel.run("%grid --cells 6 --origin first --ghost 1 --later")
    same = f"%diverge --at slab.c:{line} --arrays slab --against-np 2 -n 2 {command} slip"
    assert "at all 4 passes" in kernel.run(same).text
