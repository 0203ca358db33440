"""%accept, and findings that are known."""

import json

import pytest

from harness import haloscope

SOURCE = """#include <hip/hip_runtime.h>
__global__ void first(int *a) {
  a[4] = 1;
}
__global__ void second(int *a) {
  a[4] = 1;
  a[0] = 0;
}
int main(int argc, char **) {
  int *a;
  hipMalloc(&a, 16);
  first<<<1, 1>>>(a);
  second<<<1, 1>>>(a);
  hipFree(a);
  if (argc > 1) abort();
}
"""
FILE = "haloscope-known.toml"


@pytest.fixture
def old(kernel):
    kernel.write("src/old.hip", SOURCE)
    kernel.run("%build src/old.hip -o old")
    return kernel


def shown(cell):
    return [it["line"] for it in cell.report["findings"]], cell.report.get("known")


def test_a_known_finding_is_counted_through_edits_and_its_twin_is_shown(old):
    assert "#2" in old.run("%run ./old").text
    assert old.run("%accept 2").report["files"] == [FILE]
    cell = old.run("%run ./old")
    assert shown(cell) == ([3], 1) and "1 known finding is not shown" in cell.text

    old.write("src/old.hip", "// A\n// B\n// C\n" + SOURCE.replace("a[4] = 1", "a[ 4 ]=1"))
    assert shown(old.run("%build src/old.hip -o old\n%run ./old")) == ([6], 1)
    haloscope("check", "./old", cwd=old.folder, status=1)

    old.write(FILE, "\ufeff# Ours.\r\n" + old.read(FILE).replace("\n", "\r\n"))
    old.run("%accept\n%accept")
    assert "# Ours." in old.read(FILE) and old.read(FILE).count("[[known]]") == 2
    checked = haloscope("check", "--json", "./old", cwd=old.folder)
    assert json.loads(checked.stdout)["known"] == 2


def test_what_stops_the_program_is_never_accepted(old):
    assert "nothing has been found" in old.error("%accept")
    codes = old.run("%run ./old abort").codes
    assert "does not go on" in old.error(f"%accept {codes.index('crash.signal') + 1}")
    assert "none is number 9" in old.error("%accept 1 9")
    assert not (old.folder / FILE).exists()
    assert "`crash.signal` is not accepted" in old.run("%accept").text
    assert old.run("%run ./old abort").codes == ["crash.signal"]


def test_a_damaged_file_hides_nothing_and_is_not_written_to(old):
    old.write(FILE, "[[known]\n")
    cell = old.run("%run ./old")
    assert shown(cell) == ([3, 6], None) and f"{FILE} cannot be read" in cell.text
    assert "cannot be read" in old.error("%accept") and old.read(FILE) == "[[known]\n"
