"""What `backend` and `device` choose, and how the log and the status name it."""

import json

import pytest

from harness import reference, signals

AUTO = {"compute.backend": None}
NO_VULKAN = {"VK_ICD_FILENAMES": "absent.json", "VK_DRIVER_FILES": "absent.json"}


@pytest.fixture(scope="module")
def devices(module_spectrad):
    return json.loads(module_spectrad.run("devices", "--json").stdout)["compute"]


def chosen(daemon):
    compute = daemon.status()["compute"]
    assert f"computing with {compute['backend']} on {compute['device']}" in daemon.log
    assert compute["software"] is ("software Vulkan" in daemon.log)
    return compute["backend"], compute["device"], compute["software"]


def described(device):
    return device["backend"], device["name"], device["software"]


def test_auto_is_a_hardware_gpu_or_else_the_processor(spectrad, devices):
    gpus = [each for each in devices if each["backend"] == "vulkan" and not each["software"]]
    best = gpus or [each for each in devices if each["backend"] == "cpu"]
    assert chosen(spectrad.serve("demo", settings=AUTO)) in map(described, best)


@pytest.mark.sanitize
def test_auto_needs_no_vulkan_driver(spectrad):
    daemon = spectrad.serve_pipe(48000, channels=20, settings=AUTO, env=NO_VULKAN)
    assert chosen(daemon)[::2] == ("cpu", False)
    assert "no hardware GPU" in daemon.log
    samples, client = signals.noise(50000, channels=20), daemon.stream(fps=2)
    daemon.stdin.write(samples)
    daemon.stdin.close()
    reference.analyse(samples, 48000, fps=2).assert_equals(client.read_to_end())


def test_a_named_device_is_taken_even_in_software(spectrad, devices):
    device = [each for each in devices if each["backend"] == "vulkan"][-1]
    daemon = spectrad.serve("demo", settings={**AUTO, "compute.device": device["index"]})
    assert chosen(daemon) == described(device)


@pytest.mark.parametrize("backend_name, env, words", [
    ("auto", {}, 'no Vulkan device matches "abacus"'),
    ("auto", NO_VULKAN, "no Vulkan 1.1 driver"),
    ("cpu", {}, 'cpu matches "abacus"'),
])
def test_an_unknown_device_is_an_error(spectrad, backend_name, env, words):
    settings = {"compute.backend": backend_name, "compute.device": "abacus"}
    result = spectrad.run("demo", settings={"server.listen": "127.0.0.1:0", **settings}, env=env)
    assert result.returncode == 1 and words in result.stderr
