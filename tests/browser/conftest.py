import pytest

from browser import Lab, chromium, install, serve


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"))


@pytest.fixture
def lab(installed, tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("served")
    with serve(folder, installed) as (address, token), chromium() as browser:
        lab = Lab(browser, folder, address, token)
        yield lab
        lab.photograph(f"last-{request.node.name}")
        assert not [error for error in lab.errors if "haloscope-jupyterlab" in error]
