"""What every run checks of values, and what it must leave alone."""

import pytest

from harness import Kernel


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("values")) as kernel:
        kernel.build("history/values.c")
        yield kernel


@pytest.mark.parametrize(
    ("case", "code", "says"),
    [
        ("unset_local", "uninitialized", "`sum` is used"),
        ("unset_element", "uninitialized", "Element 7 (counted from 0) of an allocation of 64"),
        ("unset_large", "uninitialized", "Element 500000"),
        ("unset_copy", "uninitialized", "a copy from `table`"),
        ("overflow", "overflow", "overflowed"),
        ("printed_nan", "nan", "in pass 2 of the outermost loop"),
        ("remote_nan", "nan", "reached the output of rank 0"),
    ],
)
def test_a_misused_value_is_found_at_its_line(values, case, code, says):
    cell = values.run(f"%run -n 2 ./values {case}")
    finding = cell.finding(f"value.{code}")
    assert (cell.codes, cell.report["state"]) == ([f"value.{code}"], "exited")
    assert (finding["line"], finding["severity"]) == (values.line("values.c", f"@{case} "), "error")
    assert finding["ranks"] == ([1] if case == "remote_nan" else [0, 1])
    assert says in finding["message"]


def test_copies_of_unset_values_and_wasted_nans_are_no_finding(values):
    cell = values.run("%run -n 2 ./values innocent")
    assert cell.codes == [] and "unchecked" not in cell.report
    assert "3 0 " in cell.stdout


def test_a_nan_in_a_kernel_names_its_thread_and_launch(kernel):
    kernel.write(
        "k.hip",
        """#include <cstdio>
__global__ void advance(double *u, int step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double d = i == 77 ? step - 40 : 1, f = d / d;
  u[i] = u[i] * f + 1 + (i == 3 && step == 2 ? i * 1000000000 : 0);
}
int main() {
  double *u, h;
  hipMalloc(&u, 256 * 8);
  hipMemset(u, 0, 256 * 8);
  for (int step = 0; step < 50; step++) advance<<<4, 64>>>(u, step);
  hipMemcpy(&h, u + 77, 8, hipMemcpyDeviceToHost);
  printf("%g\\n", h);
}
""",
    )
    cell = kernel.run("%build k.hip\n%run ./k")
    nan = cell.finding("value.nan")
    assert (nan["line"], nan["block"][0], nan["thread"][0], nan["launch"]) == (4, 1, 13, 41)
    assert cell.finding("value.overflow")["line"] == 5


def test_a_fortran_subscript_is_reported_and_the_program_goes_on(kernel):
    kernel.build("history/subscripts.f90")
    cell = kernel.run("%run ./subscripts")
    assert cell.codes == [] and "  4.0  6.0210.0" in cell.stdout
    cell = kernel.run("%run ./subscripts astray")
    assert cell.codes == ["fortran.bounds"] and "  5.0  6.0210.0" in cell.stdout
    finding = cell.finding("fortran.bounds")
    assert finding["line"] == kernel.line("subscripts.f90", "! strays")
    assert "'5' of dimension 1 of array 'u'" in finding["message"]


def test_a_constant_subscript_of_an_old_dummy_keeps_the_code_after_it(kernel):
    kernel.write(
        "old.f90",
        "subroutine s(a)\nreal a(1)\na(2) = 5\nprint *, 'on'\nend\nreal b(2)\ncall s(b)\nend\n",
    )
    cell = kernel.run("%build old.f90\n%run ./old")
    assert cell.codes == [] and " on" in cell.stdout


def test_a_file_without_history_may_fill_an_allocation_unseen(kernel):
    kernel.write("fast.c", "extern double *u;\nvoid clear(void) { u[3] = 0; }\n")
    kernel.write(
        "main.c",
        "#include <stdlib.h>\ndouble *u;\nvoid clear(void);\n"
        "int main(void) { u = malloc(4096); clear(); return u[3] > 1; }\n",
    )
    cell = kernel.run("!cc -O2 -c fast.c\n%build main.c fast.o\n%run ./main")
    assert cell.codes == [] and "`clear`, has no history" in cell.report["unchecked"][0]


@pytest.mark.parametrize("source", ["stencil.f90", "stencil.cpp"])
def test_the_numbers_are_those_of_a_plain_build_also_from_a_shell(kernel, source):
    kernel.build(f"history/{source}", options="--no-check")
    plain = kernel.run("!./stencil 40 25").stdout.strip()
    kernel.run(f"%build {source}")
    assert kernel.run("!./stencil 40 25").stdout.strip() == plain != ""
    cell = kernel.run("%run ./stencil 40 25")
    assert cell.codes == [] and plain in cell.stdout


def test_too_few_addresses_leave_the_program_running_and_say_so(kernel):
    kernel.build("history/stencil.cpp")
    kernel.write("limited.sh", "#!/bin/sh\nulimit -v 4000000\nexec ./stencil 8 2\n")
    report = kernel.run("%run ./limited.sh").report
    assert report["exit_codes"] == {"0": 0} and "ulimit -v" in report["unchecked"][0]


@pytest.mark.parametrize(
    ("then", "lines"), [("hipMemset(u, 0, 64)", []), ("twice<<<1, 1>>>(u)", [3])]
)
def test_a_kernel_may_copy_an_unset_value_and_not_use_it(kernel, then, lines):
    kernel.write(
        "k.hip",
        "__global__ void mirror(double *u) { u[1] = u[0]; }\n"
        "__global__ void again(double *u) { double kept = u[1]; u[2] = kept; }\n"
        "__global__ void twice(double *u) { u[3] = 2 * u[2]; }\n"
        "int main() {\n  double *u;\n  hipMalloc(&u, 64);\n  mirror<<<1, 1>>>(u);\n"
        f"  again<<<1, 1>>>(u);\n  {then};\n  hipFree(u);\n}}\n",
    )
    findings = kernel.run("%build k.hip\n%run ./k").report["findings"]
    assert [(it["code"], it["line"]) for it in findings] == [
        ("gpu.uninitialized", it) for it in lines
    ]


def test_what_history_does_on_the_side_harms_no_program(kernel):
    kernel.write(
        "a.cpp",
        """#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <vector>
double seventh() {
  std::vector<double> freed(50000);
  memset(freed.data(), 0, 8 * freed.size());
  return freed[7];
}
int main() {
  if (!dlopen("absent.so", RTLD_NOW)) puts(dlerror());
  printf("%g\\n", seventh());
}
""",
    )
    cell = kernel.run("%build a.cpp\n%run ./a")
    assert (cell.codes, cell.report["exit_codes"]) == ([], {"0": 0}) and "absent.so" in cell.stdout
