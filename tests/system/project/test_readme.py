"""The README's recipe, step by step as it is written. A mock card is the microphone, a local server
takes the alert, and the test starts and reloads the daemon in systemd's place."""

import csv
import json
import os
import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from PIL import Image

from harness import BINARY, PATIENCE_S, wait_until
from harness.installation import need, output_of
from harness.manual import Page
from harness.mock_cards import MockCards

PAGE, TITLE = Page("../README.md"), "A week of levels, and an alert"


def blocks(language):
    return [code for _, code in PAGE.blocks(TITLE, language)]


def edit(text, old, new):
    assert text.count(old) == 1
    return text.replace(old, new)


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts = queue.Queue()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_a_usb_microphone_gives_a_week_of_levels_and_an_alert(spectrad, receiver):
    need("curl", "jq")
    install, _, calibrate, fetch = blocks("sh")
    [config], [listed], [alert] = blocks("ini"), blocks("text"), blocks("json")
    cards = MockCards.create(spectrad.directory)
    cards.plug(0, "Webcam", "USB Webcam", 100)
    cards.plug(1, "Microphone", "USB Microphone", 1000)  # At -6.02 dBFS, as if from a calibrator.
    env = {**cards.env, "no_proxy": "*", "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}

    def shell(code):
        return output_of("bash", "-eo", "pipefail", "-c", code, cwd=spectrad.directory,
                         env=spectrad.environment(env))

    def ask(daemon, code):
        return shell(code.replace("http://127.0.0.1:8420", daemon.url))

    def rows(name):
        return list(csv.DictReader((spectrad.directory / name).read_text().splitlines()))

    assert listed in shell(edit(install.splitlines()[1], "sudo -u spectrad ", ""))

    config = edit(config, "https://example.org", f"http://127.0.0.1:{receiver.server_port}")
    daemon = spectrad.serve(config=config, env=env)
    daemon.wait_for_log("source main: opened")
    assert "warning: rule" not in daemon.log
    posted = receiver.posts.get(timeout=PATIENCE_S)
    assert posted.keys() == json.loads(alert).keys()
    assert (posted["rule"], posted["end"]) == ("loud", None)
    assert posted["level"] == pytest.approx(120 - 6.02, abs=0.1)

    calibration = ask(daemon, calibrate).strip()
    assert float(calibration) == pytest.approx(94 + 6.02, abs=0.1)
    config = edit(config, "120", calibration)
    daemon.reload(config)
    wait_until(lambda: (event := receiver.posts.get(timeout=PATIENCE_S))["end"] is None
               and event["level"] == pytest.approx(94, abs=0.1), "an alert at the true level")

    # With the microphone gone after a restart, the answers can only come from the disk.
    daemon.stop()
    cards.cards[1].is_plugged = False
    ask(spectrad.serve(config=config, env=env), fetch)
    hours = rows("week.csv")
    assert max(float(hour["LAFmax"]) for hour in hours) == pytest.approx(114, abs=0.3)
    assert all(93.7 < float(hour["LAeq"]) < 114.3 for hour in hours)
    assert sum(float(hour["seconds"]) for hour in hours) >= 2
    levels = [round(float(event["level"])) for event in rows("alerts.csv")]
    assert (levels[0], levels[-1]) == (114, 94)
    assert Image.open(spectrad.directory / "week.png").format == "PNG"
