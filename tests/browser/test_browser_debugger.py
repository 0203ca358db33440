"""JupyterLab's debugger panel."""

from playwright.sync_api import expect

SOURCE = """\
%%writefile sum.c
#include <mpi.h>
#include <stdio.h>
int scaled(int rank) {
  int value = 100 + rank;
  value *= 2; // stop
  return value;
}
int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("result %d\\n", scaled(rank));
  MPI_Finalize();
}"""


def switch_on(lab):
    lab.page.get_by_title("Enable Debugger").first.click()
    expect(lab.page.locator(".jp-Notebook .cm-breakpoint-gutter").first).to_be_visible()
    lab.command("debugger:show-panel")


def set_breakpoint(lab, editor, marker):
    line = editor.locator(".cm-line", has_text=marker).bounding_box()
    margin = editor.locator("div.cm-breakpoint-gutter").bounding_box()
    lab.page.mouse.click(margin["x"] + margin["width"] / 2, line["y"] + line["height"] / 2)
    expect(lab.page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)


def press(lab, command):
    lab.page.locator(f'[data-command="debugger:{command}"]:visible').first.click()


def test_a_cells_breakpoint_stops_the_ranks_and_moves_with_its_line(lab):
    page = lab.open(SOURCE, "%build sum.c\n%run -n 2 ./sum", "%print value", "!echo later")
    lab.run(0)
    switch_on(lab)
    set_breakpoint(lab, lab.cell(0), "// stop")
    lab.cell(0).locator(".cm-line", has_text="<stdio.h>").click()
    page.keyboard.press("End")
    page.keyboard.type("\n\n")
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_text(["sum.c:7"], use_inner_text=True)
    lab.run(0)

    lab.start(1)
    here = page.locator(".jp-Notebook .jp-DebuggerEditor-highlight")
    expect(here).to_contain_text("// stop")
    frames = page.locator(".jp-DebuggerCallstack-body li")
    expect(frames).to_contain_text(["scaledsum.c:7", "mainsum.c:14"])
    expect(page.locator("#jp-main-dock-panel .lm-TabBar-tab")).to_have_count(1)
    expect(lab.cell(0).locator(".cm-lineNumbers .cm-gutterElement").last).to_have_text("16")
    variables = page.locator(".jp-DebuggerVariables-body").first
    expect(variables).to_contain_text("100")
    lab.photograph("debugger-cell")

    press(lab, "next")
    expect(here).to_contain_text("return value")
    expect(variables).to_contain_text("200")
    page.locator("select", has_text="rank 1").select_option("rank 1")
    expect(variables).to_contain_text("202")

    # A look is answered at once, and anything else waits its turn.
    later = lab.start(3).locator(".jp-OutputArea")
    expect(lab.run(2)).to_contain_text("202")
    expect(later).not_to_contain_text("later")
    lab.photograph("debugger-look")
    press(lab, "continue")
    expect(later).to_contain_text("later")
    expect(page.get_by_text("[1] result 202")).to_be_visible()
    expect(page.get_by_text("2 ranks exited with code 0")).to_be_visible()


def test_a_breakpoint_in_the_editor_opens_on_its_rank_and_terminate_ends_the_job(lab):
    (lab.folder / "src").mkdir()
    place = lab.copy("browser/tally.f90", "only one")
    (lab.folder / "tally.f90").rename(lab.folder / "src/tally.f90")
    page = lab.open("%build src/tally.f90\n%run -n 3 ./tally", "%stacks")
    switch_on(lab)
    editor = lab.edit("src/tally.f90")
    set_breakpoint(lab, editor, "only one")
    lab.tab("work.ipynb")
    lab.start(0)
    expect(editor.locator(".jp-DebuggerEditor-highlight")).to_contain_text("only one")
    expect(page.locator("#jp-main-dock-panel .lm-TabBar-tab", has_text="tally.f90")).to_have_count(
        1
    )
    frames = page.locator(".jp-DebuggerCallstack-body li")
    expect(frames.first).to_contain_text(place)
    expect(frames.first).to_contain_text("weigh on rank 2")
    variables = page.locator(".jp-DebuggerVariables-body").first
    expect(variables.get_by_role("treeitem").filter(has_text="share")).to_contain_text("5")
    variables.get_by_text("module counts").click()
    expect(variables).to_contain_text("2.5")
    expect(variables).not_to_contain_text("real")
    lab.go_dark()
    lab.photograph("debugger-editor")

    frames.last.click()
    expect(page.locator("select", has_text="rank 1")).to_have_value("rank 2")

    press(lab, "terminate")
    lab.tab("work.ipynb")
    expect(lab.cell(0).locator(".jp-InputPrompt")).not_to_contain_text("*")
    expect(lab.run(1)).to_contain_text("there is no job")
