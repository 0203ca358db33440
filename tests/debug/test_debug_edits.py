"""Breakpoints and checks keep to their line, and to their loop."""

import pytest

from arrays import launch

COUNT = """\
#include <stdio.h>
int main(void) {
  double tank[4] = {1, 1, 1, 1};
  for (int step = 1; step <= 20; step++) {
    if (step == 12)
      tank[2] = 0;
  }
  printf("%g\\n", tank[0]);
}
"""
DRAIN = """\
program drain
  real(8) :: tank(4) = 1
  integer :: step
  do step = 1, 20
    if (step == 12) tank(3) = 0
    ! checked here
  end do
  print *, tank(1)
end program
"""


def test_a_check_follows_its_line_through_an_edit(kernel):
    line = launch(kernel, "exchange.c", "// exchanged", 4)
    kernel.run("%grid --cells nx,ny --origin left,bottom --ghost 2 --later")
    assert kernel.run(f"%halo u --at {line} --continue").codes == []
    kernel.edit("exchange.c", "int main(", "// One.\n// Two.\n// Three.\nint main(")
    moved = f"exchange.c:{kernel.line('exchange.c', '// exchanged')}"
    assert f"from {line} to {moved}" in kernel.run("%build exchange.c\n%restart").text
    cell = kernel.run("%continue")
    assert (cell.report["passes"], cell.codes) == (5, []) and moved in cell.text


def test_so_does_a_breakpoint_and_one_whose_line_has_gone_says_so(kernel):
    kernel.write("count.c", COUNT)
    kernel.run("%build count.c\n%debug ./count\n%break count.c:6")
    kernel.edit("count.c", "  double tank", "  int spare = 0;\n\n  double tank")
    kernel.edit("count.c", "tank[2] = 0;", "tank[2] = 0.5;")
    kernel.run("%build count.c\n%restart")
    assert "at count.c:8" in kernel.run("%continue").text
    assert kernel.run("%print step").report["values"] == {"0": "12"}
    kernel.edit("count.c", "    if (step == 12)\n      tank[2] = 0.5;\n", "    spare++;\n")
    assert "has gone" in kernel.run("%build count.c\n%restart").text


@pytest.mark.parametrize(
    ("name", "source", "line"),
    [("drain.f90", DRAIN, 7), ("drain.f90", DRAIN, 6), ("drain.c", COUNT, 7)],
)
def test_a_line_with_no_code_at_a_loops_end_stays_in_the_loop(kernel, name, source, line):
    kernel.write(name, source)
    kernel.run(f"%build {name}\n%debug -n 2 ./drain")
    cell = kernel.run(f"%invariant conserved sum(tank) --at {name}:{line} --continue")
    assert cell.finding("invariant.broken")["pass"] == 12
    assert "at the end of each pass of the loop" in cell.text
    kernel.run(f"%break {name}:{line} if step == 15\n%continue")
    assert kernel.run("%print step").report["values"] == {"0": "15", "1": "15"}
