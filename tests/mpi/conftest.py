import shutil

import pytest

from harness import MPIS, Kernel, program


@pytest.fixture(scope="module", params=MPIS)
def mpi(request):
    return request.param


@pytest.fixture(scope="module")
def built(mpi, request, tmp_path_factory):
    """A kernel for each MPI, in which `%build` has made the module's `PROGRAM`."""
    folder = tmp_path_factory.mktemp("my mpi")
    shutil.copytree(program("mpi"), folder, dirs_exist_ok=True)
    with Kernel(folder) as kernel:
        kernel.run(f"%build {request.module.PROGRAM} --mpi {mpi}")
        yield kernel
