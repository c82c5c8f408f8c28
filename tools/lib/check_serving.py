"""usage: check_serving.py COMMAND...

Starts the daemon with COMMAND on a free port, and fails unless it does what the README promises on
a machine with no sound card: it serves the viewer, measures a tone, and ends at Ctrl-C. This needs
only the standard library, so that it adds nothing to a bare system.
"""

import io
import json
import math
import re
import signal
import struct
import subprocess
import sys
import time
import wave
from collections.abc import Iterable
from urllib.request import ProxyHandler, build_opener

PATIENCE_S = 120
RATE_HZ = 48000
TONE_HZ = 1000


def fetch(url: str, body: bytes | None = None) -> bytes:
    with build_opener(ProxyHandler({})).open(url, body, PATIENCE_S) as response:
        return bytes(response.read())


def half_scale_tone() -> bytes:
    """One second, as a WAV file."""
    samples = [round(2**14 * math.sin(math.tau * TONE_HZ * n / RATE_HZ)) for n in range(RATE_HZ)]
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, RATE_HZ, RATE_HZ, "NONE", ""))
        writer.writeframes(struct.pack(f"={RATE_HZ}h", *samples))
    return file.getvalue()


def await_address(log: Iterable[str]) -> str:
    for line in log:
        print(line, end="", file=sys.stderr)
        if match := re.search(r"listening on (http://[\d.]+:\d+)", line):
            return match[1]
    sys.exit("the daemon ended before it listened")


def check_answers(url: str) -> None:
    assert b"<html" in fetch(url), "the viewer is not served"
    deadline = time.monotonic() + PATIENCE_S
    while not json.loads(fetch(f"{url}/v1/status"))["sources"][0]["samples"]:
        assert time.monotonic() < deadline, "the demo signal does not play"
        time.sleep(0.1)
    answer = json.loads(fetch(f"{url}/v1/spectrum", half_scale_tone()))
    peak = answer["peaks"][0][0]
    print(f"the tone reads {peak}", file=sys.stderr)
    assert abs(peak["hz"] - TONE_HZ) < 0.1 and abs(peak["db"] - 20 * math.log10(0.5)) < 0.01


def main(*command: str) -> int:
    with subprocess.Popen(
        [*command, "--set", "server.listen=127.0.0.1:0"], stderr=subprocess.PIPE, text=True,
    ) as daemon:
        assert daemon.stderr
        try:
            check_answers(await_address(daemon.stderr))
            daemon.send_signal(signal.SIGINT)
            return daemon.wait(PATIENCE_S)
        finally:
            daemon.kill()
            sys.stderr.write(daemon.stderr.read())


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
