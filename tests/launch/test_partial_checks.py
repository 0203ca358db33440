"""A check of part of the data never passes as a check of all."""

import pytest


def test_a_rule_sees_the_start_of_a_long_output(kernel):
    kernel.write("log.awk", 'BEGIN { for (i = 1; i <= 150000; i++) print "energy at", i, i - 3 }')
    kernel.run("%run awk -f log.awk")
    cell = kernel.run("%invariant $4 > 0 --log - --match ^energy")
    assert cell.finding("invariant.broken")["pass"] == 1 and "150000 lines" in cell.text


@pytest.mark.parametrize("separator", [",", ";"])
def test_an_empty_field_does_not_shift_the_columns(kernel, separator):
    kernel.write("log.csv", "1,0.1,8,9\n2,,-3,9\n3,0.3,8,9\n".replace(",", separator))
    assert "$3 is -3" in kernel.run("%invariant $3 > 0 --log log.csv").text
    kernel.edit("log.csv", separator, " ")
    assert "may have shifted" in kernel.error("%invariant $3 > 0 --log log.csv")


def test_memory_says_when_it_cannot_check(kernel):
    kernel.write("fixed.c", "#include <stdlib.h>\nint main(void) { free(malloc(1)); }\n")
    kernel.run("!gcc -g -static fixed.c -o fixed")
    assert "statically linked" in kernel.error("%run --memory ./fixed")
    assert kernel.run("%run --memory true").codes == ["heap.unchecked"]


def test_a_crash_in_a_script_that_carries_on_is_reported(kernel):
    kernel.write("bad.c", "int main(void) {\n  return *(volatile int *)0;\n}\n")
    kernel.write("go.sh", "#!/bin/sh\n./bad\necho finished\n")
    kernel.run("%build bad.c")
    cell = kernel.execute("%run ./go.sh")
    (finding,) = cell.report["findings"]
    assert (cell.report["state"], finding["file"], finding["line"]) == ("crashed", "bad.c", 2)


def test_findings_beyond_the_cap_are_said_to_be_missing(kernel):
    stores = "".join(f"  a[{index}] = 1;\n" for index in range(4, 304))
    kernel.write(
        "many.hip",
        f"#include <hip/hip_runtime.h>\n__global__ void spill(char *a) {{\n{stores}}}\n"
        "int main() {\n  char *a;\n  hipMalloc(&a, 4);\n  spill<<<1, 1>>>(a);\n  hipFree(a);\n}\n",
    )
    kernel.run("%build many.hip")
    cell = kernel.execute("%run ./many")
    assert len(cell.codes) < 300 and "run.truncated" in cell.codes
    assert cell.finding("run.truncated")["symptom"] in cell.text


def test_copies_on_a_device_are_said_to_be_unchecked_without_history(kernel):
    source = "program t\n  x = 1\n  !$omp target map(to: x)\n  x = 2\n  !$omp end target\nend\n"
    kernel.write("t.f90", source)
    assert "unchecked" not in kernel.run("%build t.f90\n%run ./t").report
    (gap,) = kernel.run("%build --release t.f90\n%run ./t").report["unchecked"]
    assert "stale or unwritten copies were not looked for" in gap


def test_a_scripts_second_mpi_program_is_said_to_be_unchecked(kernel):
    kernel.write("go.sh", "#!/bin/sh\n./slab && env -u PMI_FD ./slab\n")
    kernel.build("launch/slab.c", "launch/smooth.c", options="--mpi mpich")
    cell = kernel.run("%run ./go.sh")
    assert cell.stdout.count("done") == 2 and "only the first" in cell.report["unchecked"][0]
