"""Fixtures for the tests of the shared library."""

import platform

import pytest

from harness import library


@pytest.fixture(scope="session")
def open_context(backend):
    """Makes a context on the back end under test."""
    def open_one(**options):
        flags = library.ALWAYS_VKFFT if backend.get("compute.transform") == "vkfft" else 0
        return library.Context(backend["compute.backend"], flags=flags, **options)
    return open_one


@pytest.fixture(scope="session")
def shared_context(open_context):
    with open_context() as context:
        yield context


@pytest.fixture
def context(shared_context):
    """One context for all tests, so that each size is planned once."""
    yield shared_context
    while shared_context.children:
        shared_context.children.pop().close()


@pytest.fixture
def small_context(open_context, monkeypatch):
    """On Vulkan: host buffers are copied, bindings end at 256 KiB, and there are no doubles."""
    monkeypatch.setenv("SPECTRAD_TEST_SMALL_GPU", "1")
    with open_context() as context:
        yield context


@pytest.fixture(scope="module", params=["AVX-512", "AVX2", "baseline"])
def kernels(request):
    """A context on the CPU back end, with each instruction set in turn."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "AVX-512":
            patch.setenv("SPECTRAD_TEST_KERNELS", request.param)
        context = library.Context("cpu")
    with context:
        if request.param not in context.device.driver.decode():
            pytest.skip(f"this {platform.machine()} has no {request.param}")
        yield context
