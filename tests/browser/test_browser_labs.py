"""From the Launcher through a lab, and the instructor's view of it."""

import re

from playwright.sync_api import expect

from harness import haloscope


def panel_of(lab):
    return lab.page.locator("#haloscope-lab")


def replace_line(lab, editor, old, new):
    editor.locator(".cm-line", has_text=old).click()
    lab.page.keyboard.press("End")
    lab.page.keyboard.press("Shift+Home")
    lab.page.keyboard.insert_text(new)


def test_one_click_leads_into_a_lab_and_the_panel_through_it(lab):
    page = lab.visit()
    cards = page.locator('.jp-LauncherCard[data-category="Haloscope labs"]')
    expect(cards).to_have_count(9)
    assert cards.all_inner_texts()[:3] == ["1. saxpy", "2. hydro", "3. detective"]
    lab.photograph("launcher")
    cards.first.click()
    panel = panel_of(lab)
    expect(panel.get_by_role("button", name="Check")).to_be_visible()
    expect(page.locator(".jp-NotebookPanel").last).to_contain_text("%lab start saxpy")

    panel.get_by_role("button", name="Hint").click()
    expect(panel.locator("blockquote")).to_have_count(1)
    panel.get_by_role("button", name="Check").click()
    expect(panel).to_contain_text("Stage 1 is not done yet")
    lab.photograph("panel")

    replace_line(lab, lab.edit("saxpy/saxpy.hip"), "int last = n - 1;", "int last = n;")
    expect(panel.get_by_role("alert")).to_have_text("Not saved: saxpy.hip")
    lab.go_dark()
    lab.photograph("panel-unsaved")
    panel.get_by_role("button", name="Save and check").click()
    expect(panel).to_contain_text("You have passed every stage.")
    expect(panel.locator(".haloscope-passed .haloscope-prose")).to_be_visible()
    lab.photograph("panel-done")
    panel.get_by_role("button", name="Next: Four bugs").click()
    expect(panel.locator("[aria-current]")).to_contain_text("The hang")
    # The kernels that listed and copied the labs are gone.
    assert page.evaluate("[...jupyterapp.serviceManager.kernels.running()].length") == 2


def test_lab_start_links_its_notebook_and_a_build_notices_an_unsaved_file(lab):
    page = lab.open("%lab start poisson 'my #1'", "%build poisson.c")
    link = lab.run(0).get_by_role("link", name="my #1/poisson.ipynb")
    expect(panel_of(lab)).to_contain_text("The sweep")
    replace_line(lab, lab.edit("my #1/poisson.c"), "#include <mpi.h>", "#include <mpi.h> ")
    lab.tab("work.ipynb")
    lab.run(1)
    expect(page.get_by_text("poisson.c is not saved")).to_be_visible()
    link.click()
    expect(page.locator(".jp-NotebookPanel").last).to_contain_text("%lab start poisson")


def test_a_check_is_of_its_stage_and_keeps_what_was_won(lab):
    page = lab.open(
        "%lab start hydro\n%solution --apply\n%check 1",
        "%check 1",
        "%build .\n%run -n 4 ./hydro",
        "%check 3",
        "%solution --apply\n%check 2\n!sed -i '/std::free(staging)/d' lagrange.hip",
    )
    lab.run(0)
    expect(lab.run(1)).to_contain_text("Stage 1 passed")
    run = lab.run(2)
    expect(run).to_contain_text("NaN")
    assert "wrong-arch" not in page.locator("body").inner_text()
    lab.photograph("hydro-stage-2")
    expect(lab.run(3)).to_contain_text("Stage 2 comes first")
    lab.run(4)
    expect(lab.run(3)).to_contain_text("each block freed exactly once")
    names = [it.name for it in (lab.folder / "hydro").iterdir()]
    assert "build" in names and not [it for it in names if it.endswith((".o", ".mod"))]


def test_the_class_is_followed_live_and_its_text_stays_text(lab, kernel):
    name = "<img src=x onerror=alert(1)>"
    haloscope("lab", "start", "hydro", lab.folder / "class" / name / "hydro")
    (lab.folder / "class/idle").mkdir()
    kernel.run(f"%lab start saxpy '{lab.folder}/class/ada/saxpy'")
    page = lab.visit()
    page.get_by_role("button", name="Follow a class").click()
    page.get_by_label("Students' folders").fill("class/*")
    page.keyboard.press("Enter")
    rows = page.locator(".haloscope-class tbody tr")
    expect(rows).to_have_count(3)
    expect(rows.filter(has_text=name)).to_contain_text(re.compile(r"1 of 6\d+ min"))
    expect(rows.filter(has_text="idle")).to_contain_text("not started")

    kernel.run("%%writefile a.c\nint main() { return *(volatile int *)0; }")
    kernel.run("%hint\n%build a.c\n%run ./a")
    expect(rows.filter(has_text="ada").locator("td").nth(4)).to_have_text("crash.signal")
    lab.photograph("class")
    kernel.run("%solution --apply\n%check")
    expect(page.get_by_text("saxpy: 1 done")).to_be_visible()
    expect(page.locator(".haloscope-class img")).to_have_count(0)
