"""The runs that `%diverge` adds leave no trace in the user's files."""

PROGRAM = r"""#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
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
      system("rm -r out latest; mkdir out; touch out/b; ln -s serial/out latest");
      system("rm $(mktemp -p .)");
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
    kernel.run("%build a.c\n!mkdir -p out/empty; echo kept > out/a; ln -s result latest")
    names = {it.name for it in kernel.folder.iterdir()}
    modified = (kernel.folder / "result").stat().st_mtime_ns

    cell = kernel.run(f"%diverge --at a.c:{kernel.line('a.c', 'compared')} --arrays u -n 2 ./a")
    assert (cell.codes, cell.report["passes"]) == ([], 1)
    assert {it.name for it in kernel.folder.iterdir()} == names
    after = before | {"log": "old\nof 2\nof 2\n", "restart": "6"}
    assert {name: (kernel.folder / name).read_text() for name in before} == after
    assert (kernel.folder / "result").stat().st_mtime_ns == modified
    assert (kernel.folder / "script").stat().st_mode & 0o777 == 0o750
    assert sorted(it.name for it in (kernel.folder / "out").iterdir()) == ["a", "empty"]
    assert (kernel.folder / "out" / "a").read_text() == "kept\n"
    assert str((kernel.folder / "latest").readlink()) == "result"


def test_fortran_outputs_are_taken_back_and_an_input_that_was_edited_is_not(kernel):
    kernel.write(
        "a.f90",
        """real u(4)
open (1, file='input')
read (1, *) u(1)
u = 1
open (2, file='log', position='append')
write (2, '(a)') 'ran'
close (2)
call execute_command_line('test $(cat input) = 1 && env -u LD_PRELOAD sh -c "echo 22 > input"')
print *, u
end
""",
    )
    kernel.write("input", "1\n")
    kernel.write("log", "old\n")
    kernel.run("%build a.f90\n%grid --cells 4 --origin 0")
    kernel.write("b.f90", (kernel.folder / "a.f90").read_text().replace("echo 22", "echo 333"))
    kernel.run(
        "%build b.f90\n%diverge --at a.f90:9 --arrays u --against ./b --against-at b.f90:9 ./a"
    )
    assert [(kernel.folder / it).read_text() for it in ["input", "log"]] == ["333\n", "old\nran\n"]
