"""Going back into the kernels of the virtual GPU."""

import pytest


@pytest.fixture
def shifting(kernel):
    kernel.build("back/shift.hip")
    return kernel


def at(kernel, marker):
    return f"shift.hip:{kernel.line('shift.hip', marker)}"


def value(kernel, expression):
    return kernel.run(f"%print {expression}").report["values"]["0"]


def gpu_place(cell):
    stop = cell.report["stops"][0]
    return f"{stop['file']}:{stop['line']}", stop["gpu"]["block"], stop["gpu"]["thread"]


def test_why_goes_to_the_thread_with_the_operands_that_it_had(shifting):
    kernel = shifting
    kernel.run(f"%debug ./shift\n%break {at(kernel, 'PRINT')}\n%continue")
    result = float(value(kernel, "host[200]"))
    assert gpu_place(kernel.run("%why host[200] --go")) == (at(kernel, "WRITE"), 1, 72)
    assert float(value(kernel, "left")) == result - 1
    assert gpu_place(kernel.run("%why left --go")) == (at(kernel, "WRITE"), 1, 71)
    assert gpu_place(kernel.run("%back --step")) == (at(kernel, "READ"), 1, 71)
    assert gpu_place(kernel.run("%next")) == (at(kernel, "WRITE"), 1, 71)
    for thread in (3, 100):
        kernel.run(f"%back --stop\n%focus --thread {thread}")
        assert value(kernel, "i") == str(128 + thread)
        kernel.run("%next")


def test_blocks_that_were_stepped_are_stepped_again(shifting):
    kernel = shifting
    kernel.run(f"%debug ./shift\n%break {at(kernel, 'WRITE')}")
    places = [gpu_place(kernel.run("%continue")) for _ in range(5)]
    then = value(kernel, "u[0]@256")
    assert gpu_place(kernel.run("%continue\n%back")) == places[4]
    assert value(kernel, "u[0]@256") == then
    assert gpu_place(kernel.run("%focus --thread 70\n%back --step")) == (at(kernel, "READ"), 0, 70)
    assert gpu_place(kernel.run("%back")) == places[3]


def test_a_finding_in_a_kernel_has_its_thread(shifting):
    kernel = shifting
    offer = kernel.run("%run ./shift beyond").finding("gpu.out-of-bounds")["back"]
    assert gpu_place(kernel.run(offer)) == (at(kernel, "BEYOND"), 1, 127)
