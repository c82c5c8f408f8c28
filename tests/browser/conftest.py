"""The fixture that runs a script beside the tests, which works the viewer in a browser.

Every test runs in Chromium, and one marked `also_in` in the browsers that it names, as far as
BROWSERS lists them.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, sound_server

CHOSEN = os.environ.get("BROWSERS", "chromium firefox").split()
PROGRAMS = {
    "chromium": [os.environ.get("CHROMIUM", "chromium-headless-shell"), "chromium",
                 "chromium-browser", "google-chrome"],
    "firefox": [os.environ.get("FIREFOX", "firefox-esr"), "firefox"],
    "webkit": ["WebKitWebDriver"],
}


def pytest_generate_tests(metafunc):
    if "browse" in metafunc.fixturenames:
        marks = metafunc.definition.iter_markers("also_in")
        able = ["chromium", *(name for mark in marks for name in mark.args)]
        metafunc.parametrize("browse", able, indirect=True)


def pytest_collection_modifyitems(items):
    def is_chosen(item):
        browser = getattr(item, "callspec", None) and item.callspec.params.get("browse")
        return not browser or browser in CHOSEN

    items[:] = filter(is_chosen, items)


@pytest.fixture
def browse(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    has_driver = shutil.which("node") and (REPOSITORY / "node_modules/playwright-core").is_dir()
    if not (program and has_driver):
        pytest.skip(f"needs {request.param}, Node.js and playwright-core")
    environment = {**os.environ, "BROWSER_NAME": request.param}

    def run(script, daemon, *arguments):
        command = ["node", Path(__file__).with_name(script), program, daemon.url, *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=280,
                                env=environment)
        assert result.returncode == 0, result.stdout + result.stderr

    if request.param == "chromium":
        yield run
        return
    # The others play sound only where there is an output for it.
    if not sound_server.is_installed():
        pytest.skip("needs PulseAudio")
    with sound_server.SoundServer() as speakers:
        speakers.start()
        environment |= speakers.env
        yield run
