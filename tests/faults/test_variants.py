"""Files as people save them, magics as they paste them, and a German locale."""

import json
import re
import subprocess

import pytest

from harness import ROOT, Kernel, haloscope, program


def on_windows(text, encoding="utf-8-sig"):
    """With a byte-order mark, CRLF, tabs and no last newline."""
    tabbed = re.sub(r"(?m)^(  )+", lambda indent: "\t" * (len(indent[0]) // 2), text)
    return tabbed.rstrip("\n").replace("\n", "\r\n").encode(encoding)


def with_accents(text, name):
    mark = "!" if name.lower().endswith(("f90", "cuf")) else "//"
    first, rest = text.split("\n", 1)
    return f"{first} {mark} Größe, café\n{rest}"


def line_of(text, marker):
    return text[: text.index(marker)].count("\n") + 1


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("variants")) as kernel:
        yield kernel


@pytest.fixture
def work(shared, tmp_path):
    """One kernel for all, each time in an empty folder with an awkward name."""
    shared.folder = tmp_path / "Zoë’s Übung 1–2"
    shared.folder.mkdir()
    shared.run(f'%cd "{shared.folder}"')
    return shared


@pytest.mark.parametrize(
    ("sample", "name", "encoding", "marker", "printed"),
    [
        ("loops/steps.c", "größe.c", "utf-8-sig", "spread[next] = i", "181 50 1 12019"),
        ("loops/steps.c", "OLD.CPP", "latin-1", "spread[next] = i", "181 50 1 12019"),
        ("loops/steps.f90", "größe.f90", "utf-8-sig", "spaced(next) = i", "181 51 1 4097 8193"),
        ("loops/steps.f90", "OLD.F90", "latin-1", "spaced(next) = i", "181 51 1 4097 8193"),
        ("debug/scale.hip", "größe.hip", "utf-8-sig", "@store", "sum 1047552"),
        ("models/stencil.cuf", "größe.CUF", "utf-8-sig", "after the store", "329216"),
    ],
)
def test_a_source_is_built_listed_stopped_in_and_patched(
    work, sample, name, encoding, marker, printed
):
    clean = (program(sample)).read_text()
    text = with_accents(clean.upper() if name.endswith("F90") else clean, name)
    saved, line = on_windows(text, encoding), line_of(clean, marker)
    (work.folder / name).write_bytes(saved)
    assert work.run(f"%build {name} -o program").codes == []

    listed = work.run(f"%list {name}:1 -C {line}").text
    assert marker.upper() in listed.upper() and not re.search("[\r\ufeff]", listed)

    work.run(f"%debug ./program\n%break {name}:{line}\n%continue")
    frame = work.run("%stacks").report["groups"][0]["frames"][0]
    assert (frame["file"], frame["line"]) == (name, line)
    assert printed in " ".join(work.run("%delete\n%continue").stdout.split())

    # The patch is typed as the clean file reads.
    first, second = text.splitlines()[:2]
    work.run(f"%%patch {name}\n {first}\n+added\n {second}")
    assert (work.folder / name).read_bytes() == saved.replace(b"\r\n", b"\r\nadded\r\n", 1)


@pytest.mark.parametrize(
    ("sample", "name", "encoding"),
    [("steps.c", "größe.c", "utf-8-sig"), ("steps.f90", "größe.F90", "utf-8-sig")]
    + [("steps.f90", "OLD.f90", "latin-1")],
)
def test_a_loop_is_scoped_and_gets_its_directive(work, sample, name, encoding):
    clean = (program("loops") / sample).read_text()
    line = line_of(clean, "spreads")
    (work.folder / sample).write_text(clean)
    expected = work.run(f"%scope {sample}:{line}").report
    saved = on_windows(with_accents(clean.upper() if "OLD" in name else clean, name), encoding)
    (work.folder / name).write_bytes(saved)
    report = work.run(f"%build {name}\n%scope {name}:{line} --insert").report
    fields = ["parallel", "private", "shared", "unresolved", "reductions"]
    assert report["parallel"] and [report[f] for f in fields] == [expected[f] for f in fields]
    lines = (work.folder / name).read_bytes().split(b"\r\n")
    assert b"omp parallel" in lines.pop(line - 1) and b"\r\n".join(lines) == saved


def test_a_module_behind_a_byte_order_mark_is_found(work):
    (work.folder / "b.f90").write_bytes(
        on_windows("MODULE Sizes\ninteger, parameter :: n = 9\nend")
    )
    (work.folder / "a.f90").write_bytes(on_windows("use sizes\ndo i = 1, n\ns = s + i\nenddo\nend"))
    assert work.run("%scope a.f90:2").report["reductions"] == {"s": "+"}
    work.run("%build a.f90 b.f90")


def test_makefiles_and_an_export_of_them_replay(work):
    files = {
        "Makefile": "include flags.mk\n# Größe\nlevel: \\\n level.c\n\t$(CC) $(FLAGS) $< -o $@",
        "flags.mk": "CC = mpicc\nFLAGS = -DLEVEL=7",
        "level.c": with_accents((program("build/project/level.c")).read_text(), "level.c"),
    }
    for name, text in files.items():
        (work.folder / name).write_bytes(
            on_windows(text, "latin-1" if ".c" in name else "utf-8-sig")
        )
    with Kernel(work.folder) as kernel:
        assert "level 7" in kernel.run("%build .\n%run ./level").stdout
        kernel.run("%%patch flags.mk\n-FLAGS = -DLEVEL=7\n+FLAGS = -DLEVEL=8")
        assert "level 8" in kernel.run("%build .\n%run ./level").stdout
        kernel.run("%export größe.ipynb")
    exported = work.folder / "größe.ipynb"
    exported.write_bytes(on_windows(exported.read_text()))
    haloscope("verify", exported)

    (work.folder / "Makefile").write_bytes(on_windows("all:\n echo spaces"))
    finding = work.execute("%build .").finding("build.diagnostic")
    assert (finding["file"], finding["line"]) == ("Makefile", 2)


def test_a_log(work):
    log = "Größe  Masse\nStep 1\t0.2000D+02\nStep 2\t0.2100D+02\n"
    for encoding in ["utf-8-sig", "latin-1"]:
        (work.folder / "a.log").write_bytes(on_windows(log, encoding))
        cell = work.run("%invariant --log a.log --match '^Step.*02$' conserved $3")
        assert (cell.finding("invariant.broken")["line"], cell.report["passes"]) == (3, 2)


def test_a_site_profile(work):
    profile = "# Größe\nscheduler\t=\t'slurm'\nqueue = 'übung'\n"
    (work.folder / "haloscope.toml").write_bytes(on_windows(profile))
    assert '--partition="übung"' in work.run("%alloc --dry-run").text


SOURCE = "int main() {\n  return 0;\n}\n"
MANIFEST = "# Größe\n" + (ROOT / "kernel/haloscope/scaffold/lab.toml").read_text()


@pytest.mark.parametrize(
    ("name", "content", "code", "said"),
    [
        ("a.c", SOURCE.encode("utf-16"), "%build a.c", "UTF-16"),
        ("a.c", SOURCE.encode("utf-16"), "%list a.c", "UTF-16"),
        ("a.c", SOURCE.encode("utf-16"), "%scope a.c:1", "UTF-16"),
        ("a.c", SOURCE.encode("utf-16"), "%%patch a.c\n-}", "UTF-16"),
        ("Makefile", "all:".encode("utf-16"), "%build .", "UTF-16"),
        ("a.log", "1".encode("utf-16"), "%invariant --log a.log $1 > 0", "UTF-16"),
        ("a.log", b"mass 2,5", "%invariant --log a.log $2 == 2", "`2,5`, which may be one number"),
        ("a/lab.toml", MANIFEST.encode("latin-1"), "%lab start ./a b", "line 1 has a character"),
        ("a/lab.toml", MANIFEST.encode("utf-16"), "%lab start ./a b", "UTF-16"),
        ("haloscope.toml", "# é".encode("latin-1"), "%alloc --dry-run", "UTF-8"),
        ("haloscope.toml", b"Queue = 'a'", "%alloc --dry-run", "unknown field `Queue`"),
        ("a/Lab.toml", MANIFEST.encode(), "%lab start a b", "Lab.toml, but letter case counts"),
        ("Heat.c", b"", "%build heat.c", "Heat.c, but letter case counts"),
        ("Heat.c", b"", "%list heat.c", "Heat.c, but letter case counts"),
        ("Heat", b"", "%run ./heat", "Heat, but letter case counts"),
        ("MAKEFILE", b"", "%build .", "MAKEFILE, but letter case counts"),
        ("A.HIP", b"", "%build A.HIP", "Rename it to end in .hip"),
        ("a.sh", b"#!/bin/sh\r\ntrue\r\n", "!chmod +x a.sh\n%run ./a.sh", "Windows line endings"),
        ("a.c", b"", "%build a.c –lm", "long dash"),
        ("a.c", b"", "!ls –la", "long dash"),
        ("a.c", b"", "%%bash\ntrue\nls\u00a0a.c", "Line 2 has a non-breaking space"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_the_cause_is_named(work, name, content, code, said):
    (work.folder / name).parent.mkdir(exist_ok=True)
    (work.folder / name).write_bytes(content)
    assert said in work.error(code)


@pytest.mark.parametrize(
    ("name", "source", "said"),
    [
        ("a.c", "int main() {\n\u00a0return 0;\n}", "non-breaking space in column 1"),
        ("a.cpp", "int main() {\nreturn 1 – 1;\n}", "long dash in column 10"),
        ("a.f90", "i = 1\nprint *, ‘a’\nend", "curly quote in column 10"),
    ],
)
def test_pasted_code_that_does_not_compile_is_explained(work, name, source, said):
    work.run(f"%%writefile {name}\n{source}")
    finding = work.execute(f"%build {name}").report["findings"][0]
    assert finding["line"] == 2 and said in finding["message"]


def test_a_notebook_in_another_encoding_is_not_run_with_lost_letters(tmp_path):
    cells = [{"cell_type": "code", "metadata": {}, "source": "!echo café"}]
    text = json.dumps({"nbformat": 4, "cells": cells}, ensure_ascii=False, indent=2)
    notebook = tmp_path / "A.IPYNB"
    notebook.write_bytes(on_windows(text))
    assert "café" in haloscope("run", notebook).stdout
    for encoding in ["latin-1", "utf-16"]:
        notebook.write_bytes(on_windows(text, encoding))
        assert "as UTF-8" in haloscope("run", notebook, status=2).stderr


def test_pasted_magics(work):
    assert work.run("\u200b!echo\u00a0–n “a  b”\u00a0‘c’ Bob’s").stdout == "a  b c Bob’s"
    work.build("arrays/heat.c")
    line = work.line("heat.c", "// exchanged")
    work.run(f"\ufeff%debug\u00a0–n\u00a02 –timeout 60 ./heat 8 6 3\r\n%break heat.c:{line}")
    work.run("%continue\n%grid –cells nx,ny —origin 0,bottom ‑‑ghost\u202f1")
    assert work.run("%print –ranks 0–1 nx –ny − step").report["values"] == {"0": "4", "1": "4"}
    assert work.run("%%invariant –ranks 0\r\nwarm:\u00a0min(u)\u00a0>\u00a0–1\r\n").codes == []
    work.run("%kill")


@pytest.fixture(scope="module")
def german(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", folder / "de_DE.UTF-8"], check=True)
    variables = {"LOCPATH": str(folder), "LC_ALL": "de_DE.UTF-8", "LANGUAGE": "de"}
    probes = {
        "make -f /dev/null": "Keine Ziele",
        "gcc absent.c": "Fehler",
        "gdb --batch absent": "Datei oder Verzeichnis",
        "env printf %.1f 1": "1,0",
    }
    for command, words in probes.items():
        said = subprocess.getoutput(f"env {' '.join(map('='.join, variables.items()))} {command}")
        assert words in said, f"{command} does not speak German; run setup/install all"
    return variables


def test_reports_are_the_same_in_german(tmp_path, german):
    """The program adopts the locale too, so the libraries inside its ranks run under it."""
    heat = (program("arrays/heat.c")).read_text()
    adopted = heat.replace("  MPI_Init(", '  setlocale(LC_ALL, ""); MPI_Init(')
    cells = [
        "%%writefile bad.c\nint main() { int unused; for (;;) return absent; }",
        "%build bad.c -Wall",
        "%scope bad.c:1",
        "%%writefile bad.f90\nimplicit none\ndo i = 1, 2\nend do\nend",
        "%build bad.f90",
        "%scope bad.f90:2",
        "%%writefile link.c\nint absent(); int main() { return absent(); }",
        "%build link.c",
        "%%writefile Makefile\nall: absent",
        "%build .",
        f"%%writefile heat.c\n{adopted}",
        "%build heat.c -lm -- -include locale.h",
        f"%debug -n 2 ./heat 8 6 5 spike\n%break heat.c:{line_of(heat, '// exchanged')}\n%continue",
        "%print area * 1.5",
        "%print absent",
        "%gdb source absent",
        "%grid --cells nx,ny --origin 0,bottom --ghost 1\n%view u\n%invariant mean(u) > 2.5",
        "%run ./heat",
    ]

    def results(name, variables):
        (tmp_path / name).mkdir()
        with Kernel(tmp_path / name, variables) as kernel:
            ran = [kernel.execute(cell) for cell in cells]
        told = [f"{cell.reply.get('evalue', '')}\n{cell.text}" for cell in ran]
        varying = rf"{re.escape(str(tmp_path / name))}|0x\w+|\.tmp\w+|[\d.]+ m?s\b"
        return [re.sub(varying, "", text) for text in told]

    english = results("english", {"LC_ALL": "C.UTF-8", "LANGUAGE": ""})
    assert "0.03125" in "".join(english) and "SIGSEGV" in english[-1]
    assert results("deutsch", german) == english
