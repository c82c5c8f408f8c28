"""Fixtures for every Python test."""

import os
import sys
from pathlib import Path

import pytest

# Not pytest.ini's `pythonpath`, which Ubuntu 22.04's pytest does not know.
sys.path.insert(0, str(Path(__file__).parent / "system"))
pytest.register_assert_rewrite("harness")

from harness import BINARY, REPOSITORY, Sandbox, assert_no_reports  # noqa: E402
from harness.archive import Archive  # noqa: E402
from harness.broker import Broker, find_program  # noqa: E402
from harness.faults import Faults  # noqa: E402

# The settings that choose each way of computing a spectrum.
BACKENDS = {
    "vkfft": {"compute.backend": "vulkan", "compute.transform": "vkfft"},
    "fused": {"compute.backend": "vulkan"},
    "cpu": {"compute.backend": "cpu"},
}
# A worker takes a whole file. These take long, and would run alone at the end if they came last.
STARTED_FIRST = {"test_viewer.py", "test_recovery.py", "test_capture.py", "test_uploads.py"}


@pytest.fixture(scope="session", autouse=True)
def shared_plan_cache(tmp_path_factory):
    """The daemons of one run plan each size once. pytest's workers have sibling folders."""
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    os.environ["CACHE_DIRECTORY"] = str(folder / "shared-plans")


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


@pytest.fixture
def archive(spectrad, tmp_path):
    """A folder, not yet made, and daemons that keep their archive in it."""
    return Archive(spectrad, tmp_path / "archive")


@pytest.fixture
def faults(tmp_path):
    """Makes Vulkan fail in a daemon that is given `env=faults.env`."""
    return Faults.create(tmp_path)


@pytest.fixture
def broker(tmp_path):
    """A Mosquitto of the test's own, not yet started. Name it before `spectrad`, to outlive it."""
    if not find_program("mosquitto") or not find_program("mosquitto_sub"):
        pytest.skip("Mosquitto is not installed")
    if b"libmosquitto.so" not in BINARY.read_bytes():
        pytest.skip("this build has no MQTT")
    with Broker(tmp_path) as private:
        yield private


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    """Runs the test once for each back end: pass it on as `settings`."""
    # On a busy machine, software Vulkan can compile for longer than frames and jobs may wait.
    return {**BACKENDS[request.param], "analysis.backlog": "1h", "limits.job_time": "1h"}


@pytest.fixture(scope="session")
def corpus():
    """The folder of real recordings and pictures, which lies outside the repository."""
    folder = REPOSITORY.parent / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip(f"no corpus at {folder}")
    return folder


def backends_left_out(item):
    names = {name for mark in item.iter_markers("not_on") for name in mark.args}
    # Without spectra, the two ways of computing them on Vulkan are the same back end.
    if item.get_closest_marker("no_spectra"):
        names.add("fused")
    # A sanitizer sees only host code, and the engine's tests take it down both ways.
    is_sanitizing = item.config.option.markexpr == "sanitize"
    if is_sanitizing and not names and Path(item.location[0]).parent.name != "engine":
        names.add("vkfft")
    return names


def pytest_collection_modifyitems(items):
    def is_repeat(item):
        chosen = getattr(item, "callspec", None) and item.callspec.params.get("backend")
        return chosen and chosen in backends_left_out(item)

    items[:] = [item for item in items if not is_repeat(item)]
    items.sort(key=lambda item: Path(item.location[0]).name not in STARTED_FIRST)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Fails a test in which the validation layers complained inside this very process."""
    report = (yield).get_result()
    if not report.passed:
        return
    try:
        assert_no_reports("".join(text for name, text in report.sections if call.when in name))
    except AssertionError as error:
        report.outcome = "failed"
        report.longrepr = str(error)
