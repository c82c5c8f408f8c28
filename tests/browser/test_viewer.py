"""The viewer in Chromium. A test starts a daemon, and a script beside it works the page."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import REPOSITORY, signals


@pytest.fixture
def browse():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    chromium = next(filter(None, map(shutil.which, names)), None)
    has_driver = shutil.which("node") and (REPOSITORY / "node_modules/playwright-core").is_dir()
    if not (chromium and has_driver):
        pytest.skip("needs Chromium, Node.js and playwright-core, which tools/test installs")

    def run(script, daemon):
        command = ["node", Path(__file__).with_name(script), chromium, daemon.url]
        result = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_viewer(spectrad, browse):
    tones = signals.channels(signals.sine(2000, 48000, 48000, amplitude=0.5),
                             signals.sine(10000, 48000, 48000, amplitude=0.01))
    signals.write_wav(spectrad.directory / "tones.wav", tones, 48000)
    daemon = spectrad.serve(config=f"""
        [limits]
        work = 8
        [analysis]
        window_size = 512
        hop = 300
        [source.tones]
        input = file:tones.wav
        [source.quiet]
        input = pipe:{spectrad.fifo("<b>fifo").path}
        rate = 8000
        channels = 1
        [source.over]
        input = pipe:-
        rate = 8000
        channels = 1
        [source.show]
        input = demo
    """)
    daemon.stdin.close()
    browse("viewer.js", daemon)
