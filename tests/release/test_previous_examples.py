"""The examples in the previous release's manual work with the upgraded program."""

import configparser
import json
import os
import re
import shutil
import sys
from xml.etree import ElementTree

import pytest

import previous
from harness import PATIENCE_S, signals, sound_files
from harness.certificates import Authority
from harness.installation import need, output_of
from harness.jobs import npy

pytestmark = pytest.mark.timeout(3600)

RATE = 8000

# That release's own tests take its examples from its pages, and know what each must give.
TESTS_OF_EXAMPLES = [
    "test_examples.py::test_the_client_prints_the_tone_of_each_frame",
    "test_images.py::test_the_manuals_commands_run_as_written",
    "test_measuring.py",
    "test_proxy.py",
    "test_set_ups.py",
]


def test_its_clients_tasks_and_set_ups_pass_their_own_tests(new_root, tmp_path):
    report = tmp_path / "report.xml"
    output_of("sh", "-c", '"$@" || true', "-", sys.executable, "-m", "pytest",
              f"--junitxml={report}", f"--basetemp={tmp_path / 'run'}", *TESTS_OF_EXAMPLES,
              cwd=previous.TREE / "tests/system", env={"SPECTRAD": new_root.program})
    cases = list(ElementTree.parse(report).iter("testcase"))
    assert len(cases) >= 20
    unpassed = {case.get("name"): outcome.text for case in cases for outcome in case}
    previous.assert_is_listed_break("`rms_db`")
    assert "LAeq 73 dB; 4000 Hz at 73 dB" in unpassed.pop("test_calibration")
    assert unpassed == {}


def provide_files(folder):
    """Those that the examples name."""
    tone = signals.sine(1000, RATE, 130 * RATE, 0.5)
    for name in ("take.flac", "song.flac", "sweep.flac"):
        sound_files.write(folder / name, tone, RATE, "flac", "s16")
    signals.write_wav(folder / "take.wav", tone[:RATE], RATE)
    for name in ("card.png", "photo.png"):
        shutil.copy(previous.TREE / "docs/images/card.png", folder / name)
    (folder / "kernel.npy").write_bytes(npy([[0.25, 0.5, 0.25]]))
    [correction] = [block for block in previous.blocks("") if block.startswith('"Sens')]
    for name in ("mic.txt", "microphone.txt"):
        (folder / name).write_text(correction)
    return tone


def shell(sandbox, script):
    path = f"{sandbox.program.parent}:{os.environ['PATH']}"
    return output_of("bash", "-eo", "pipefail", "-c", script, cwd=sandbox.directory,
                     env=sandbox.environment({"PATH": path, "no_proxy": "*"}), timeout=PATIENCE_S)


def test_its_commands_and_curl_lines_make_the_same_kinds_of_files(releases):
    need("curl")
    offline = re.findall(r"(?m)^(?:spectrad|tools/run) ((?:analyze|image) .*)",
                         "".join(previous.blocks("sh")))
    online = re.findall(r"(?m)^curl .*", previous.page("docs/protocol.md"))
    assert (len(offline), len(online)) == (5, 5)
    made = []
    for sandbox in releases:
        daemon = sandbox.serve_pipe(RATE)
        daemon.feed(provide_files(sandbox.directory))
        given = set(sandbox.directory.iterdir())
        for line in offline:
            shell(sandbox, f"spectrad {line}")
        printed = [shell(sandbox, line.replace(previous.ADDRESS, f"{daemon.host}:{daemon.port}")
                         .replace("curl", "curl -fsS")) for line in online]
        kinds = {path.name: path.read_bytes()[:1] for path in sandbox.directory.glob("*.[pwj]*")
                 if path not in given}
        made.append((kinds, json.loads("".join(printed))["peaks"][0][0]))
    (old_kinds, old_peak), (new_kinds, new_peak) = made
    assert new_kinds == old_kinds and len(old_kinds) == 8
    previous.assert_keeps(old_peak, new_peak)


def test_its_token_example(releases):
    need("curl", "openssl")
    _, sandbox = releases
    [block] = [block for block in previous.blocks("sh") if "> token" in block]
    make_token, serve, ask = block.splitlines()
    shell(sandbox, make_token)
    daemon = sandbox.serve(*serve.split()[1:-1])
    ask = ask.replace(previous.ADDRESS, f"{daemon.host}:{daemon.port}").replace("curl", "curl -s")
    assert "sources" in json.loads(shell(sandbox, ask))
    assert daemon.get("/v1/status").status == 401


def checked(sandbox, config):
    """Every key as it takes effect. `check` opens no input and dials no broker."""
    result = sandbox.run("check", config=config)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";")
    parser.read_string(result.stdout.replace(str(sandbox.directory), ""))
    return {name: dict(parser[name]) for name in parser.sections()}


def test_its_configurations_mean_the_same(releases):
    files = [previous.page(path) for path in previous.TREE.glob("config/**/*.conf")
             if path.name not in ("nginx-site.conf", "sysusers.conf")]
    configs = [*files, *previous.blocks("ini"), files[0].encode("utf-16")]
    assert len(configs) >= 15
    for sandbox in releases:
        provide_files(sandbox.directory)
        chain, key = Authority(sandbox.directory).issue()
        secrets = {"token": "a" * 32, "mqtt-password": "word", "broker-ca.pem": chain,
                   "fullchain.pem": chain, "privkey.pem": key}
        for name, text in secrets.items():
            (sandbox.directory / name).touch(0o600)
            (sandbox.directory / name).write_text(text)
    seen = set()
    for config in configs:
        old, new = (checked(sandbox, config) for sandbox in releases)
        previous.assert_keeps(old, new, where=config[:40])
        seen.update(*old.values())
    keys = previous.page("docs/configuration.md").split("\n## Keys\n")[1].split("\n## ")[0]
    assert set(re.findall(r"(?m)^\| `(\w+)` \|", keys)) - seen == set()
