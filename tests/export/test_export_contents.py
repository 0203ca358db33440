"""An export holds what its replay needs and nothing else, and verify ignores no result."""

import os

import pytest

from harness import Kernel, haloscope

READER = """\
#include <stdio.h> /* see plans.txt */
int main(void) {
  char name[20];
  double pressure;
  sprintf(name, "case%d.dat", 3 + 4);
  fscanf(fopen(name, "r"), "%lf", &pressure);
  printf("%g\\n", pressure);
}
"""


def test_files_that_were_read_are_taken_and_those_only_named_are_not(kernel):
    kernel.write("reader.c", READER)
    kernel.write("case7.dat", "2.5\n")
    for name in ["plans.txt", "old.txt", "mail/draft.txt", "listed.txt", "case8.dat"]:
        kernel.write(name, "CONFIDENTIAL\n")
    kernel.run("!rm old.txt\n!du -s mail/* > /dev/null || true\n!ls -l listed.txt > /dev/null")
    kernel.run("%build reader.c\n%run ./reader")
    for export in ["out.ipynb", "out.html"]:
        assert sorted(kernel.run(f"%export {export}").report["files"]) == ["case7.dat", "reader.c"]
        assert "CONFIDENTIAL" not in kernel.read(export)
    assert "all results agree" in haloscope("verify", kernel.folder / "out.ipynb").stdout


def test_what_is_needed_and_left_out_is_named(kernel):
    kernel.write("api_token.txt", "CONFIDENTIAL\n")
    kernel.write("mesh.txt", "x" * (5 << 20))
    kernel.run("!cksum api_token.txt mesh.txt")
    gaps = " ".join(kernel.run("%export out.ipynb").report["gaps"])
    assert "secret: `api_token.txt`" in gaps and "too large: `mesh.txt`" in gaps
    assert "CONFIDENTIAL" not in kernel.read("out.ipynb")


def test_no_inherited_value_is_exported_and_no_source_is_altered(tmp_path):
    inherited = {"PG_PASS": "Tr0ub4dor", "LAB_PAT": "ghx-12345", "MAILBOX": "ann@example.org"}
    with Kernel(tmp_path, env={**inherited, "OMP_NUM_THREADS": "3"}) as kernel:
        kernel.write("flow.c", "int main(void) { double velocity = 0; return velocity; }\n")
        kernel.run("%env\n!env\n!echo $PG_PASS $MAILBOX")
        kernel.run("%env ORDER_KEY=velocity\n%build flow.c\n%export out.ipynb\n%export out.html")
    for text in kernel.read("out.ipynb"), kernel.read("out.html"):
        assert [value for value in inherited.values() if value in text] == []
        assert "double velocity = 0" in text and "OMP_NUM_THREADS=3" in text


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("wall stress = N", 1),
        ("process sum N", 1),
        ("runtime flux: N", 1),
        ("t = N s", 1),
        ("rate N m/s", 1),
        ("elapsed N s", 0),
        ("bandwidth N GB/s", 0),
    ],
)
def test_verify_ignores_only_what_is_surely_a_time_and_lists_it(tmp_path, line, status):
    with Kernel(tmp_path, env={"GAIN": "1.5"}) as kernel:
        kernel.write("say.sh", f"#!/bin/sh\necho {line.replace('N', '$GAIN')}\n")
        assert "`GAIN`" in kernel.run("%run ./say.sh\n%export out.ipynb").text
    env = {**os.environ, "GAIN": "99.5"}
    said = haloscope("verify", tmp_path / "out.ipynb", status=status, env=env).stdout
    assert "99.5" in said and ("Ignored" in said) == (status == 0)
