"""The file, environment and help magics, and the command line."""

import json
import os
import subprocess
import sys

import nbformat
import pytest

from harness import HALOSCOPE, ROOT, haloscope


def test_lines_run_from_the_top_to_the_first_error(kernel):
    cell = kernel.execute("# a comment\n!echo one\n!exit 3\n!echo two")
    assert (cell.stdout, cell.reply["evalue"]) == ("one\n", "the shell exited with status 3")


def test_folder_and_environment_reach_later_cells(kernel):
    kernel.run("!mkdir 'a b'\n%cd 'a b'\n%env GREETING=hello there\n%env A=1 B=$GREETING")
    assert kernel.run('%%bash x\necho "$B $1 ${PWD##*/}"').stdout == "hello there x a b\n"
    assert kernel.run("%cd -").report["directory"] == str(kernel.folder)
    assert "not set" in kernel.error("%env --unset A\n%env A")
    assert "cannot enter absent" in kernel.error("%cd absent")


def test_the_list_of_variables_hides_secrets(kernel):
    cell = kernel.run("%env JUPYTERHUB_API_TOKEN=abcdef\n%env")
    assert "JUPYTERHUB_API_TOKEN" in cell.text and "abcdef" not in json.dumps(cell.bundles)


def test_writefile_keeps_links_and_modes(kernel):
    kernel.run("%%writefile deep/real.sh\necho <b>")
    kernel.run("!chmod 750 deep/real.sh; ln -s deep/real.sh link")
    kernel.run("%%writefile -a link\necho two")
    real = kernel.folder / "deep/real.sh"
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("echo <b>\necho two\n", 0o750)
    listed = kernel.run("%list link:1")
    assert "> 1  echo <b>" in listed.text and "echo &lt;b&gt;" in listed.html
    assert "has lines 1 to 2" in kernel.error("%list link:9")


def test_a_patch_shows_its_diff_keeps_crlf_and_can_run_twice(kernel):
    (kernel.folder / "a.c").write_bytes(b"int a;\r\nint b;\r\n")
    patch = "%%patch\n--- a/a.c\n+++ b/a.c\n@@ -1,2 +1,2 @@\n int a;\n-int b;\n+long b;"
    assert "+long b;" in kernel.run(patch).text
    assert kernel.run(patch).report["changed"] == []
    assert (kernel.folder / "a.c").read_bytes() == b"int a;\r\nlong b;\r\n"


def test_a_patch_that_fails_in_one_file_changes_none(kernel):
    kernel.run("!echo 1 > a; echo 2 > b")
    error = kernel.error("%%patch\n--- a\n+++ a\n-1\n+one\n--- b\n+++ b\n-3\n+three")
    assert "hunk 1 does not match" in error
    assert kernel.run("!cat a b").stdout == "1\n2\n"


@pytest.mark.parametrize(
    ("code", "meant"),
    [
        ("%biuld a.c", "Did you mean %build?"),
        ("%writefile a.c", "Did you mean %%writefile?"),
        ("%RUN a", "Did you mean %run?"),
        ("%rnu?", "Did you mean %run?"),
        ("%build --relase a.c", "--release"),
        ("%lab strat saxpy", "start"),
        ("%lab start saxpi", "Did you mean saxpy?"),
    ],
)
def test_a_typo_gets_the_nearest_name(kernel, code, meant):
    assert meant in kernel.error(code)


def test_a_magic_pasted_from_a_handout_works(kernel):
    pasted = "%run\u00a0\u2013n\u00a01 \u2014timeout 60 echo \u201ca  b\u201d"
    assert kernel.run(pasted).stdout == "[0] a  b\n"


def test_help_comes_in_three_ways(kernel):
    assert {"%build", "%%patch", "%export"} <= set(kernel.run("%help").report["magics"])
    texts = {kernel.run(code).text for code in ["%run?", "%help run", "%run --help"]}
    assert len(texts) == 1 and "--timeout" in texts.pop()


def test_the_reference_page_is_current():
    assert haloscope("reference").stdout == (ROOT / "docs/magics.md").read_text(), "run: make docs"


def test_install_registers_this_executable(tmp_path):
    haloscope("install", "--prefix", tmp_path / "a b")
    spec = json.loads((tmp_path / "a b/share/jupyter/kernels/haloscope/kernel.json").read_text())
    assert (spec["argv"][0], spec["interrupt_mode"]) == (str(HALOSCOPE), "message")

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    haloscope("install", "--sys-prefix", env={**os.environ, "PATH": str(tmp_path / "env/bin")})
    assert (tmp_path / "env/share/jupyter/kernels/haloscope/kernel.json").exists()


def test_doctor_names_what_is_missing():
    assert "apt install gfortran" not in haloscope("doctor").stdout
    said = haloscope("doctor", env={**os.environ, "PATH": "/absent"}).stdout
    assert "apt install gfortran" in said and "openmpi-bin" in said


def test_run_needs_no_jupyter_and_saves_up_to_a_failure(tmp_path):
    sources = ["!echo '<i>' $(basename $PWD)", "%absent", "!touch after"]
    cells = [nbformat.v4.new_markdown_cell("# Title"), *map(nbformat.v4.new_code_cell, sources)]
    text = nbformat.writes(nbformat.v4.new_notebook(cells=cells))
    (tmp_path / "in.ipynb").write_text("\ufeff" + text, newline="\r\n")

    failed = haloscope("run", tmp_path / "in.ipynb", "-o", tmp_path / "out.ipynb", status=2)
    assert "cell 2 failed" in failed.stderr and not (tmp_path / "after").exists()
    saved = nbformat.read(tmp_path / "out.ipynb", as_version=4)
    nbformat.validate(saved)
    assert saved.cells[1].outputs[0].text == f"<i> {tmp_path.name}\n"

    haloscope("run", "--allow-errors", tmp_path / "in.ipynb", "-o", tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text()
    assert "<h1>Title</h1>" in page and "<i>" not in page and (tmp_path / "after").exists()
    assert "not a notebook" in haloscope("run", tmp_path / "out.html", status=2).stderr


def test_pwd_is_the_notebooks_folder_from_the_start(kernel):
    assert kernel.run('%cd "$PWD"').report["directory"] == str(kernel.folder)
