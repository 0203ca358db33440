"""Random programs whose state depends on every choice that MPI makes, stopped at random moments."""

import itertools
import random
import re

import pytest

from harness import MPIS

RANKS = 3
HEAD = """\
#include <mpi.h>
#include <unistd.h>
#define ANY MPI_ANY_SOURCE, MPI_ANY_TAG, comm
int rank, size, value, flag, which, done, count, got[8], chosen[8];
unsigned long state, polls;
MPI_Comm comm;
MPI_Status status;
MPI_Request requests[8];
MPI_Message message;
void mix(unsigned long number) { state = state * 1000003 + number; }
void dawdle(void) { usleep(__builtin_ia32_rdtsc() / 64 % 4000); }
int main(int argc, char **argv) {
MPI_Init(&argc, &argv);
MPI_Comm_rank(MPI_COMM_WORLD, &rank);
MPI_Comm_size(MPI_COMM_WORLD, &size);
"""
POST = (
    "for (int i = 0; i < 2 * size - 2; i++)\nMPI_Irecv(&got[i], 1, MPI_INT, ANY, &requests[i]);\n"
)
EACH = "for (done = 0; done < 2 * size - 2; done += count) {\ncount = 1;\n%s\n}"
# Ways for one rank to take two messages from each of the others.
TAKINGS = [
    EACH % "MPI_Recv(&value, 1, MPI_INT, ANY, &status);\nmix(value + status.MPI_TAG);",
    POST + EACH % "MPI_Waitany(2 * size - 2, requests, &which, &status);\nmix(got[which] + which);",
    POST + EACH % "MPI_Testany(2 * size - 2, requests, &which, &count, &status);\npolls++;\n"
    "if (count)\nmix(got[which] + status.MPI_SOURCE);",
    *(
        POST
        + EACH
        % (
            f"MPI_{call}(2 * size - 2, requests, &count, chosen, MPI_STATUSES_IGNORE);\npolls++;\n"
            "for (int i = 0; i < count; i++)\nmix(got[chosen[i]] + count);"
        )
        for call in ("Testsome", "Waitsome")
    ),
    POST
    + "for (flag = 0; !flag; polls++)\n"
    + "MPI_Testall(2 * size - 2, requests, &flag, MPI_STATUSES_IGNORE);\n"
    + EACH % "mix(got[done]);",
    POST
    + EACH
    % "which = 2 * size - 3 - done;\nMPI_Test(&requests[which], &count, &status);\npolls++;\n"
    "if (count)\nmix(got[which]);",
    EACH % "MPI_Iprobe(ANY, &count, &status);\npolls++;\nif (count) {\n"
    "MPI_Recv(&value, 1, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, comm, &status);\n"
    "mix(value);\n}",
    EACH % "MPI_Mprobe(ANY, &message, &status);\n"
    "MPI_Mrecv(&value, 1, MPI_INT, &message, &status);\nmix(value);",
]
GIVING = """\
for (int tag = 0; tag < 2; tag++) {{
dawdle();
value = state % 1000 + rank;
MPI_Send(&value, 1, MPI_INT, {root}, tag, comm);
mix(MPI_Wtime() * 1e6);
}}"""


def program(chance):
    parts = [HEAD]
    for taking in chance.sample(TAKINGS, len(TAKINGS)):
        root = chance.randrange(RANKS)
        parts.append("MPI_Comm_dup(MPI_COMM_WORLD, &comm);")
        parts.append(
            f"if (rank == {root}) {{\n{taking}\n}} else {{\n{GIVING.format(root=root)}\n}}"
        )
        if chance.random() < 0.3:
            parts.append(
                "MPI_Allreduce(MPI_IN_PLACE, &state, 1, MPI_UNSIGNED_LONG, MPI_BXOR, comm);"
            )
    return "\n".join([*parts, "MPI_Finalize();", "}", ""])


def state(kernel):
    """Of each rank: its variables, and the user's frames."""
    found = {it: kernel.run(f"%print {it}").report["values"] for it in ("state", "polls", "done")}
    # A rank that was paused inside a poll stands just after it.
    lines = ["", *kernel.read("random.c").splitlines()]
    is_poll = [bool(re.search("Test|Iprobe|polls[+]", it)) for it in lines]
    for group in kernel.run("%stacks").report["groups"]:
        own = [it["line"] for it in group["frames"] if it["file"] == "random.c"]
        found |= dict.fromkeys(group["ranks"], ["poll" if is_poll[it] else it for it in own])
    return found


@pytest.mark.parametrize("seed", range(4))
def test_every_rank_is_as_it_was(kernel, seed):
    chance = random.Random(seed)
    source = program(chance)
    kernel.write("random.c", source)
    kernel.run(f"%build random.c --mpi {MPIS[seed % 2]}\n%debug -n {RANKS} ./random")
    mixing = kernel.line("random.c", "void mix")
    states = [state(kernel)]
    for number in range(1, 6):
        ranks = chance.choice(["0", "1", "2", "0-2"])
        kernel.run(
            f"%break random.c:{mixing} --ranks {ranks} --hit {chance.randint(1, 4)}\n%continue"
        )
        states.append(state(kernel))
        kernel.run(f"%delete {number}")
        if chance.random() < 0.5:
            kernel.run(f"{chance.choice(['%next', '%finish'])} --ranks {ranks[0]}")
            states.append(state(kernel))
    # A rank that waits for another does not move.
    states = [it for it, _ in itertools.groupby(states)]
    assert len(states) > 5
    for earlier in states[-2::-1]:
        cell = kernel.run("%back --stop")
        assert (cell.report["past"], cell.codes) == ("same", []), cell.text
        assert state(kernel) == earlier, cell.text
