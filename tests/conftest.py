"""Fixtures for every Python test."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import REPOSITORY, assert_no_reports  # noqa: E402


@pytest.fixture(scope="session")
def corpus():
    """The folder of real recordings and pictures, which lies outside the repository."""
    folder = REPOSITORY.parent / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip(f"no corpus at {folder}")
    return folder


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
