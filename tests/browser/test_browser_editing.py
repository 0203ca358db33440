"""Cells and files in their own languages, and Tab."""

from playwright.sync_api import expect


def toggle_comment(lab, line):
    line.click()
    lab.page.keyboard.press("Control+/")


def is_coloured(line, word):
    expect(line.locator("span").get_by_text(word, exact=True).first).to_be_visible()


def test_each_cell_is_coloured_and_commented_in_its_language(lab):
    cells = {
        "%build a.c --release": ("%build", "# %build"),
        "let answer = 42;": ("let", "// let answer"),
        "%%writefile a.f90\ninteger :: i": ("integer", "! integer :: i"),
        "%%writefile 'my kernel.hip'\nreturn 1;": ("return", "// return 1;"),
        "%%writefile Makefile\nall: a.o": ("all:", "# all: a.o"),
        "%%bash\nif true; then pwd; fi": ("then", "# if true"),
    }
    lab.open(*cells, "")
    for place, (word, _) in enumerate(cells.values()):
        is_coloured(lab.cell(place).locator(".cm-line").last, word)
    lab.photograph("cells")
    for place, (_, commented) in enumerate(cells.values()):
        toggle_comment(lab, lab.cell(place).locator(".cm-line").last)
        expect(lab.cell(place)).to_contain_text(commented)
    # A cell changes its language as it is typed.
    lab.cell(6).locator(".cm-line").click()
    lab.page.keyboard.type("%%writefile b.cuf\nattributes(global) subroutine s")
    is_coloured(lab.cell(6).locator(".cm-line").last, "attributes")


def test_the_editor_knows_gpu_sources_and_follows_the_magics(lab):
    for name, text in [("a.hip", "int one = 1;\n"), ("b.cuf", "real, device :: x\n")]:
        (lab.folder / name).write_text(text)
    lab.open("%%patch a.hip\n-int one = 1;\n+int one = 2;", "!echo 'real :: y' > b.cuf")
    hip = lab.edit("a.hip")
    is_coloured(hip, "int")
    fortran = lab.edit("b.cuf")
    is_coloured(fortran, "device")
    toggle_comment(lab, fortran.locator(".cm-line").first)
    lab.tab("work.ipynb")
    lab.run(0)
    lab.run(1)
    lab.tab("a.hip")
    expect(hip).to_contain_text("int one = 2;")
    # What is not saved is not thrown away.
    lab.tab("b.cuf")
    expect(fortran).to_contain_text("! real, device :: x")


def test_tab_and_help(lab):
    place = lab.copy("browser/tally.f90", "together")
    lab.open("help", f"%build tally.f90\n%debug -n 2 ./tally\n%break {place}\n%continue", "")
    expect(lab.run(0)).to_contain_text("Build and launch")
    lab.run(1)
    line = lab.cell(2).locator(".cm-line")
    for typed, completed in [
        ("%print weigh", "%print weight"),
        ("%print domain%wi", "%print domain%width"),
        ("%break weig", "%break weigh"),
        ("%break tally.", "%break tally.f90:"),
        ("%locals --module co", "%locals --module counts"),
    ]:
        line.click()
        lab.page.keyboard.press("Control+a")
        lab.page.keyboard.type(typed)
        expect(lab.cell(2).locator(".jp-mod-completer-enabled")).to_be_visible()
        lab.page.keyboard.press("Tab")
        expect(lab.page.locator(".jp-Completer-item").first).to_be_visible()
        lab.page.keyboard.press("Enter")
        expect(line).to_have_text(completed)
