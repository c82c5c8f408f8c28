"""Fixtures that run the real program."""

import pytest

from harness import Sandbox

# The settings that choose each way of computing a spectrum.
BACKENDS = {
    "vkfft": {},
}


@pytest.fixture
def spectrad(tmp_path):
    """Starts daemons and commands, and stops and checks the daemons after the test."""
    with Sandbox(tmp_path) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def module_spectrad(tmp_path_factory):
    """The same, for a daemon that the tests of one file share."""
    with Sandbox(tmp_path_factory.mktemp("module")) as sandbox:
        yield sandbox


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    """Runs the test once for each back end: pass it on as `settings`."""
    return dict(BACKENDS[request.param])
