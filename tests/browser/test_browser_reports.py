"""Reports to work in, and to pass on."""

import re

import nbformat
from playwright.sync_api import expect

CRASH = "int main() {\n  int *none = 0;\n  return *none; /* <b>$x$</b> */\n}\n"


def colours(text):
    """How many colours the pieces of some code have."""
    return text.evaluate(
        "it => new Set([...it.querySelectorAll('span')].map(s => getComputedStyle(s).color)).size"
    )


def test_a_place_opens_the_editor_and_a_listing_has_colours(lab):
    (lab.folder / "my work/src").mkdir(parents=True)
    (lab.folder / "my work/src/a.c").write_text(CRASH)
    lab.open("%cd 'my work'\n%build src/a.c\n%run ./a", "%stacks")
    output = lab.run(0)
    line = output.locator(".haloscope-code", has_text="/* <b>$x$</b> */")
    expect(line.locator("span").first).to_be_visible()
    assert colours(line) > 1
    lab.photograph("report")
    # The stacks give only the file's name.
    lab.run(1).get_by_role("link", name="a.c:3").first.click()
    expect(lab.page.locator(".jp-FileEditor:visible")).to_contain_text("int *none")
    expect(lab.page.get_by_text("Ln 3, Col 1")).to_be_visible()


def test_a_cell_shows_one_listing_and_its_pictures_suit_the_dark(lab):
    place = lab.copy("browser/plate.c", "exchanged")
    hang = (
        "#include <mpi.h>\nint main(int c, char **v) {\n  MPI_Init(&c, &v);\n"
        "  MPI_Recv(&c, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);\n}\n"
    )
    (lab.folder / "hang.c").write_text(hang)
    lab.open(
        f"%build plate.c\n%debug -n 2 ./plate 8\n%break {place}\n%continue",
        "%build hang.c\n%run -n 2 ./hang",
    )
    listings = lab.run(0).locator("pre[data-file]")
    expect(listings).to_have_count(1)
    expect(listings).to_contain_text("exchanged")
    output = lab.run(1)
    expect(output.get_by_role("cell", name="cause", exact=True)).to_be_visible()
    expect(output.locator("img")).to_have_css("filter", "none")
    lab.go_dark()
    expect(output.locator("img")).to_have_css("filter", re.compile("invert"))
    lab.photograph("report-dark")


def test_long_work_shows_its_time_and_what_is_left(lab):
    (lab.folder / "slow.c").write_text(
        "#include <unistd.h>\nint main() {\n  for (int i = 0; i < 60; i++)\n"
        "    usleep(100000);\n  sleep(0);\n  return 0;\n}\n"
    )
    lab.open("%build slow.c\n%debug ./slow\n%break slow.c:5\n%continue", "%next\n%back")
    expect(lab.start(0)).to_contain_text(re.compile(r"Running \(\d+ s\)"))
    expect(lab.cell(0)).to_contain_text("stopped at breakpoint")
    expect(lab.cell(0)).not_to_contain_text("Running")
    expect(lab.start(1)).to_contain_text(re.compile(r"again: \d+% \(\d+ s, about \d+ s left\)"))


def test_an_untrusted_report_keeps_its_still_form(lab, kernel):
    kernel.run("%lab start saxpy")
    kernel.run(f"%%writefile a.c\n{CRASH}")
    (bundle,) = kernel.run("%build a.c\n%run ./a").bundles[1:]
    # Outputs that this server has not signed are not trusted.
    cell = nbformat.v4.new_code_cell(
        "%run ./a", outputs=[nbformat.v4.new_output("display_data", bundle)]
    )
    report = lab.open(cell).locator(".haloscope")
    expect(report.get_by_text("error crash.signal")).to_have_css("color", "rgb(226, 72, 62)")
    source = report.locator("details").first.get_by_text("/* <b>$x$</b> */")
    expect(source).to_be_hidden()
    report.get_by_text("Diagnosis").first.click()
    expect(source).to_be_visible()
    expect(report.get_by_role("link")).to_have_count(0)


def test_an_exported_page_keeps_the_prose_and_fits(lab):
    place = lab.copy("browser/plate.c", "exchanged")
    lab.open(
        nbformat.v4.new_markdown_cell("## The plate\n\nIt is **warm** at the top. <script>"),
        f"%build plate.c\n%debug -n 4 ./plate 24\n%break {place}\n%continue",
        nbformat.v4.new_markdown_cell("All of it, number by number:"),
        "%view u --window 0:23,0:7\n%locals",
        "%export day.html",
    )
    for cell in [1, 3, 4]:
        lab.run(cell)
    page = lab.page.context.browser.new_page(viewport={"width": 700, "height": 1600})
    page.goto((lab.folder / "day.html").as_uri())
    expect(page.get_by_role("heading", name="The plate")).to_be_visible()
    text = page.locator("body").inner_text()
    parts = ["warm at the top. <script>", "%build plate.c", "number by number", "%view u"]
    assert sorted(parts, key=text.index) == parts
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    expect(page.locator("img")).to_be_visible()
    assert "data-scene" not in page.content() and "data-folder" not in page.content()
    lab.page, _ = page, lab.page.close()
    lab.photograph("export")
