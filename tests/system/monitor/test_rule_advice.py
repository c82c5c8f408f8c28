"""Warnings about a rule that is valid, but would never raise its alert."""

import pytest

TOO_HIGH = ("rule loud: above = 70 is far over full scale, which is 0 dBFS; for dB SPL, give "
            "source main a calibration")


def config(rule, source=""):
    return f"[source.main]\ninput = demo\n{source}\n[rule.loud]\n{rule}\n"


def warnings(spectrad, text):
    result = spectrad.run("check", config=text)
    assert result.returncode == 0
    return [line.split("warning: ")[1] for line in result.stderr.splitlines() if "warning" in line]


@pytest.mark.parametrize("rule, source, expected", [
    ("above = 70", "", [TOO_HIGH]),
    ("above = 70", "calibration = 120", []),
    ("above = 70", "offset = 100", []),
    ("above = 3", "", []),
    ("rise = 70", "", []),
])
def test_a_threshold_in_db_spl_needs_a_calibration(spectrad, rule, source, expected):
    assert warnings(spectrad, config(rule, source)) == expected


@pytest.mark.parametrize("program, can_run", [
    ("sh", True), ("./notify-me", True),
    ("notify-me", False), ("./absent", False), ("./text", False), ("./folder", False),
])
def test_a_command_must_be_executable(spectrad, program, can_run):
    (spectrad.directory / "notify-me").touch(0o755)
    (spectrad.directory / "text").touch(0o644)
    (spectrad.directory / "folder").mkdir()
    expected = f"rule loud: its command will fail, since {program} is missing or not executable"
    found = warnings(spectrad, config(f"above = -20\ncommand = {program} secret"))
    assert found == ([] if can_run else [expected])


def test_the_daemon_warns_at_its_start_and_at_a_reload(spectrad):
    daemon = spectrad.serve(config=config("above = 70"))
    assert TOO_HIGH in daemon.log
    assert TOO_HIGH in daemon.reload()
    assert "warning" not in daemon.reload(config("above = 70", "calibration = 120"))
