"""The array magics with no `%grid`."""


def stop(kernel, file, ranks):
    line = kernel.line(file, "exchanged")
    kernel.run(f"%debug -n {ranks} ./{file.split('.')[0]}\n%break {file}:{line} --hit 2\n%continue")


def test_fortran_columns(kernel):
    kernel.build("history/heat.f90")
    stop(kernel, "heat.f90", 3)
    cell = kernel.run("%view u")
    assert cell.report["shape"] == [5, 18]
    assert "`%grid --cells 6,5 --origin 1,1 --ghost 1,1`" in cell.text
    cell = kernel.run("%halo u")
    assert (cell.codes, cell.report["compared"]) == ([], 20)
    assert kernel.run("%view next").report["shape"] == [5, 18]


def test_a_bare_pointer_on_a_torus(kernel):
    kernel.build("history/plate.c")
    stop(kernel, "plate.c", 4)
    report = kernel.run("%grid u").report
    assert (report["cells"], report["periodic"]) == ([21, 24], ["x", "y"])
    assert [block["origin"] for block in report["blocks"]] == [[0, 0], [10, 0], [0, 12], [10, 12]]
    assert kernel.run("%halo u").report["wrong"] == 0
    assert kernel.run("%invariant sum(u) == 504").codes == []
    assert kernel.run("%view heat").report["shape"] == [24, 21]


def test_a_wrong_index_is_named_by_its_line_though_the_field_is_flat(kernel):
    kernel.build("history/plate.c", options="-DSLIP=1")
    line = kernel.line("plate.c", "exchanged")
    cell = kernel.run(f"%debug -n 4 ./plate\n%halo u --at plate.c:{line} --continue")
    finding = cell.finding("halo.border")
    assert (finding["line"], finding["side"]) == (kernel.line("plate.c", "pack west"), "x+")
    cell = kernel.run("%view u")
    assert (cell.report["shape"], cell.codes) == ([24, 21], ["halo.border"])


def test_an_array_takes_the_grid_of_those_that_it_is_computed_from(kernel):
    kernel.build("history/heat.f90")
    stop(kernel, "heat.f90", 3)
    cell = kernel.run("%view next")
    assert cell.report["shape"] == [5, 18] and "exchanges of `u`" in cell.text


def test_without_history_the_blocks_must_be_placed(kernel):
    kernel.build("history/heat.f90", options="--no-check")
    stop(kernel, "heat.f90", 3)
    assert "where each rank's block lies" in kernel.error("%halo u")


def test_rows_whose_corners_a_wall_fills(kernel):
    kernel.build("arrays/heat.c")
    line = kernel.line("heat.c", "// exchanged")
    kernel.run(f"%debug -n 3 ./heat 10 9 6\n%break heat.c:{line} --hit 3\n%continue")
    assert kernel.run("%view u").report["shape"] == [9, 10]
    assert kernel.run("%halo u").codes == kernel.run("%halo").codes == []
    cell = kernel.run(f"%diverge --at heat.c:{line} --arrays u -n 3 ./heat 10 9 6")
    assert (cell.codes, cell.report["passes"]) == ([], 6)
    cell = kernel.run(f"%diverge --at heat.c:{line} --arrays u -n 3 ./heat 10 9 6 ghost")
    finding = cell.finding("diverge.first-difference")
    assert (finding["pass"], finding["cell"]) == (5, [5, 6])


def test_old_ghosts_are_not_blamed_on_an_index(kernel):
    kernel.build("history/heat.f90")
    line = kernel.line("heat.f90", "stepped")
    kernel.run(f"%debug -n 2 ./heat\n%break heat.f90:{line} --hit 2\n%continue")
    assert [it["cause"] for it in kernel.run("%halo u").report["findings"]] == ["stale"] * 2


def test_two_runs_are_compared_with_no_grid(kernel):
    kernel.build("history/heat.f90")
    line = kernel.line("heat.f90", "stepped")
    cell = kernel.run(f"%diverge --at heat.f90:{line} --arrays u --against ./heat -n 3 ./heat")
    assert (cell.codes, cell.report["passes"]) == ([], 40)


def test_a_declared_grid_is_held_against_the_exchanges(kernel):
    kernel.build("history/heat.f90")
    stop(kernel, "heat.f90", 3)
    assert kernel.run("%grid u --cells nx,ny --origin rank*nx,0 --ghost 1").codes == []
    cell = kernel.run("%grid u --cells nx,ny --origin (2-rank)*nx,0 --ghost 1")
    assert cell.finding("halo.bad-grid")["problem"] == "exchanges"
    assert "it starts (6, 0)" in kernel.run("%view u").finding("halo.bad-grid")["message"]


def test_a_fortran_driver_reaches_a_member_of_a_cpp_global(kernel):
    kernel.write(
        "store.cpp",
        "struct Store { double *u; } store;\n"
        'extern "C" void fill_() { store.u = new double[3]{4, 5, 6}; }\n',
    )
    kernel.write("main.f90", "call fill()\nprint *, 1\nend\n")
    kernel.run("%build main.f90 store.cpp\n%debug ./main\n%break main.f90:2\n%continue")
    assert kernel.run("%view store.u --shape 3").report["max"]["value"] == 6
    assert kernel.run("%print 1 .eq. 1").report["values"]["0"] == ".TRUE."


PACKED = """#include <mpi.h>
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int r, at, slip = argc > 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &r);
  static double u[12][10], out[10], in[10];
  MPI_Datatype column;
  MPI_Type_vector(10, 1, 10, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  for (int i = 0; i < 120; i++) u[i / 10][i % 10] = 0.1 * r;
  at = 0, MPI_Pack(&u[1][r ? 1 + slip : 8], 1, column, out, 80, &at, MPI_COMM_WORLD);
  MPI_Sendrecv(out, 80, MPI_PACKED, !r, 0, in, 80, MPI_PACKED, !r, 0, MPI_COMM_WORLD, &status);
  at = 0, MPI_Unpack(in, 80, &at, &u[1][r ? 0 : 9], 1, column, MPI_COMM_WORLD);
  MPI_Finalize();
}
""".replace("int main", "MPI_Status status; int main")


def test_columns_that_mpi_packs(kernel):
    kernel.write("a.c", PACKED)
    kernel.run("%build a.c\n%debug -n 2 ./a\n%break a.c:14\n%continue")
    assert kernel.run("%grid u").report["cells"] == [16, 10]
    steps = kernel.run("%why u[3][9]").report["steps"]
    assert [(it["rank"], it["line"]) for it in steps] == [
        (0, 13),
        (0, 12),
        (1, 12),
        (1, 11),
        (1, 10),
    ]
    assert steps[-1]["element"] == "u[3][1]" and kernel.run("%halo").codes == []
    kernel.run("%debug -n 2 ./a slip\n%break a.c:14\n%continue")
    for question in ["%halo u", "%halo"]:
        assert kernel.run(question).finding("halo.border")["line"] == 11
