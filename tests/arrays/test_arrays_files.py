"""The runs that `%diverge` adds leave no trace in the user's files."""

PROGRAM = r"""#include <mpi.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size, runs = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  FILE *file = fopen("restart", "r");
  if (file && fscanf(file, "%d", &runs)) fclose(file);
  MPI_Barrier(MPI_COMM_WORLD);
  file = fopen("log", "a"), fprintf(file, "of %d\n", size), fclose(file);
  if (rank == 0) {
    file = fopen("new", "w"), fprintf(file, "%d", runs + 1), fclose(file), rename("new", "restart");
    if (size == 1) {
      mkdir("serial", 0777), fclose(fopen("serial/out", "w")), fclose(fopen("result", "w"));
      unlink("notes"), link("other", "notes"), remove("script");
    }
  }
  int n = 8 / size;
  double u[n + 2];
  for (int i = 0; i < n + 2; i++) u[i] = runs;
  if (size == 2) MPI_Sendrecv(&u[rank ? 1 : n], 1, MPI_DOUBLE, !rank, 0, &u[rank ? 0 : n + 1], 1,
                              MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Finalize(); // compared
}
"""


def test_files_are_as_after_one_run(kernel):
    before = {
        "log": "old\n",
        "restart": "5",
        "result": "r",
        "notes": "n",
        "other": "o",
        "script": "s",
    }
    for name, text in [*before.items(), ("a.c", PROGRAM)]:
        kernel.write(name, text)
    (kernel.folder / "script").chmod(0o750)
    kernel.run("%build a.c")
    names = {it.name for it in kernel.folder.iterdir()}
    modified = (kernel.folder / "result").stat().st_mtime_ns

    cell = kernel.run(f"%diverge --at a.c:{kernel.line('a.c', 'compared')} --arrays u -n 2 ./a")
    assert (cell.codes, cell.report["passes"]) == ([], 1)
    assert {it.name for it in kernel.folder.iterdir()} == names
    after = before | {"log": "old\nof 2\nof 2\n", "restart": "6"}
    assert {name: (kernel.folder / name).read_text() for name in before} == after
    assert (kernel.folder / "result").stat().st_mtime_ns == modified
    assert (kernel.folder / "script").stat().st_mode & 0o777 == 0o750
