"""The configuration file and --set, as `spectrad check` reads them."""

import configparser
import os
import re

import pytest

from harness import REPOSITORY

SHIPPED = REPOSITORY / "config" / "spectrad.conf"
PLAIN = """\
[compute]
batch_wait = 20ms
memory = 512M
[analysis]
window = hamming
hop = 50%
[source.room]
input = demo
window_size = 40ms
"""


def check(spectrad, config="", **others):
    result = spectrad.run("check", config=config, **others)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(spectrad, config="", **others):
    result = spectrad.run("check", config=config, **others)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.count("\n") == 1
    return result.stderr


def sections(text):
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";")
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def test_the_defaults(spectrad):
    assert sections(check(spectrad)) == {
        "server": {
            "listen": "127.0.0.1:8420", "token_file": "", "public": "false", "hosts": "",
            "origins": "", "tls_cert": "", "tls_key": "", "groups": "audio, sudo, wheel",
        },
        "compute": {
            "backend": "auto", "device": "auto", "batch_wait": "5ms", "memory": "2G",
            "transform": "auto", "cache": "auto",
        },
        "limits": {
            "clients": "4096", "analyses": "64", "work": "256", "upload": "512M", "pixels": "100M",
            "job_time": "1min",
        },
        "archive": {"folder": "auto", "size": "20G"},
        "analysis": {
            "window": "hann", "window_size": "2048", "hop": "25%", "fft_size": "", "select": "all",
            "unit": "dbfs", "fps": "0", "merge": "", "encoding": "f32", "backlog": "5s",
            "reassign": "false",
            "floor": "-120", "ceiling": "0", "weighting": "z", "offset": "0", "average": "0",
            "scale": "bins", "bands": "512", "fmin": "0", "fmax": "", "correction": "",
            "calibration": "none", "calibration_unit": "dB SPL",
        },
        "source.main": {
            "input": "", "rate": "", "channels": "", "sample_format": "s16", "loop": "true",
            "correction": "", "history": "", "channel_names": "", "time_zone": "", "meter": "false",
            "keep_sound": "0", "keep_overview": "0",
        },
    }


def test_the_shipped_file_has_every_key_at_its_default(spectrad):
    defaults = check(spectrad)
    assert check(spectrad, SHIPPED.read_text()) == defaults
    assert sections(SHIPPED.read_text()) == sections(defaults)


def test_the_manual_and_the_help_have_every_key(spectrad):
    manual = (REPOSITORY / "docs" / "configuration.md").read_text()
    help_text = spectrad.run("--help").stdout
    for keys in sections(check(spectrad)).values():
        for key, default in keys.items():
            assert f"\n| `{key}` | " + (f"`{default}` |" if default else "") in manual
            assert f"\n  {key} " in help_text
    example = re.search(r"```ini\n(.*?)```", manual, re.DOTALL).group(1)
    assert sections(check(spectrad, example))["analysis"]["hop"] == "10ms"


SPELLINGS = {
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "Latin-1 in a comment": b"# caf\xe9\n" + PLAIN.encode(),
    "Latin-1 after a value": PLAIN.encode().replace(b"\n", b" ; 90\xb0\n"),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "UTF-16 with no mark": PLAIN.encode("utf-16-le"),
    "upper case": PLAIN.upper(),
    "indented": PLAIN.replace("\n", " \t\n \t"),
    "tight": PLAIN.replace(" = ", "="),
    "no-break spaces": PLAIN.replace(" ", "\u00a0"),
    "spaces in headings": PLAIN.replace("[", "[ ").replace("]", " ]"),
    "spaces before units": re.sub(r"(\d)(ms|M|%)", r"\1 \2", PLAIN),
    "other units": PLAIN.replace("20ms", "0.02s").replace("512M", "0.5GiB"),
    "double quotes": re.sub(r"= (.*)", r'= "\1" # "quoted"', PLAIN),
    "single quotes": re.sub(r"= (.*)", r"= '\1'", PLAIN),
    "comments": PLAIN.replace("\n", "\t; it's [x] = 1\n  # hop = 1\n"),
    "a long comment": "#" + "x" * 3_000_000 + " hop = 1\n" + PLAIN,
    "empty values": PLAIN + "hop =\nrate = ; none\nloop = ''\n[limits]\n[server]\nlisten=\n",
    "sections again": PLAIN.replace("hop = 50%\n", "") + "[Analysis]\nhop = 50%\n[source.ROOM]\n",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(spectrad, spelling):
    expected = check(spectrad, PLAIN)
    assert sections(expected)["source.room"]["window_size"] == "40ms"
    assert check(spectrad, SPELLINGS[spelling]) == expected


def test_a_path_keeps_bytes_that_are_not_utf_8(spectrad):
    (spectrad.directory / os.fsdecode(b"f\xfcr.txt")).write_text("1000 0\n")
    check(spectrad, b"[analysis]\ncorrection = f\xfcr.txt\n")


@pytest.mark.parametrize("written, meant", [
    ('"file:/take #2; b.wav" ; comment', "/take #2; b.wav"),
    ('file:"/take #2.wav"', "/take #2.wav"),
    ("file:/take#2;b.wav # comment", "/take#2;b.wav"),
    ("file:/it's.wav ; it's a comment", "/it's.wav"),
    ("""'file:/the "A" side #1.wav'""", '/the "A" side #1.wav'),
    ("file:'/take '", "/take "),
    ("file:/Ärger=100%.wav", "/Ärger=100%.wav"),
])
def test_a_path_keeps_its_characters(spectrad, written, meant):
    result = spectrad.run("check", config=f"[source.a]\ninput = {written}\n")
    assert f"cannot read {meant}: " in result.stderr
    again = spectrad.run("check", config=result.stdout)
    assert f"cannot read {meant}: " in again.stderr


def test_a_value_that_no_quotes_protect_is_not_printed_as_another(spectrad):
    printed = check(spectrad, settings={"source.main.input": """file:/a" b' #c"""})
    assert """input cannot be quoted in a file: file:/a" b' #c\n""" in printed
    assert "expected KEY = VALUE" in refusal(spectrad, printed)


def test_a_no_break_space_is_a_space_in_a_devices_name_and_shows_in_a_path(spectrad):
    result = spectrad.run("check", config="""
        [compute]
        device = RTX\u00a04090
        [source.a]
        input = device:USB\u00a0Audio
        [source.b]
        input = file:/take\u00a02.wav
    """)
    printed = sections(result.stdout)
    assert printed["compute"]["device"] == "RTX 4090"
    assert printed["source.a"]["input"] == "device:USB Audio"
    assert r"cannot read /take\xc2\xa02.wav: " in result.stderr


@pytest.mark.parametrize("config, line, words", [
    ("[analysis]\n\nwindw_size = 4", 3, ['nearest is "window_size"', "fft_size"]),
    ("[analysis]\r\n\r\nwindow = haming", 3, ['mean "hamming"', "blackman"]),
    ("[server]\nhop = 4", 2, ["belongs in [analysis]"]),
    ("hop = 4", 1, ["belongs in [analysis]"]),
    ("[sever]", 1, ["nearest is [server]"]),
    ("[source]", 1, ["[source.main]"]),
    ("[source mic]", 1, ["nearest is [source.NAME]"]),
    (b"[source.caf\xe9]", 1, ["UTF-8"]),
    ("[analysis", 1, ["[NAME]"]),
    ("[analysis] hop = 4", 1, ["[NAME]"]),
    ("[analysis]\nhop: 4", 2, ["KEY = VALUE"]),
    ("[analysis]\nhop = '4", 2, ["quote"]),
    ("[analysis]\nhop = 4\0 ", 2, ["NUL"]),
    ("[analysis]\nhop = 4;c", 2, ["hop must be"]),
    ("[analysis]\nhop = \x1b[2J", 2, [r"\x1b[2J"]),
    pytest.param("[analysis]\nunit = " + "x" * 100_000, 2, ["dbfs", "xxx..."], id="long"),
    ("[analysis]\nfft_size = 4096\nwindow_size = 8192", 3, ["window_size (8192)"]),
    ("[analysis]\nencoding = u8\n[source.a]\nunit = amplitude", 4, ['source "a"', "dbfs or psd"]),
    ("[analysis]\nceiling = -130", 2, ["below ceiling"]),
    ("[analysis]\nselect = side\n[source.a]\nchannels = 1", 2, ["needs 2 channels"]),
    ("[source.a]\nrate = 10\nwindow_size = 40ms", 3, ["40ms at 10 Hz"]),
    ("[compute]\nbatch_wait = 5", 2, ["us, ms, s, min, h or d"]),
    ("[compute]\nmemory = 99999999999999999999G", 2, ["memory must be"]),
    ("[limits]\nclients = -1", 2, ["from 1 to"]),
    ("[server]\npublic = maybe", 2, ["true or false"]),
    ("[server]\nlisten = 8420", 2, ["HOST:PORT"]),
    ("[server]\nlisten = ::1:8420", 2, ["[::1]:8420"]),
    ("[server]\nlisten = 127.0.0.1:65536", 2, ["65535"]),
    ("[server]\nlisten = 127.0.0.256:80", 2, ["HOST:PORT"]),
    ("[server]\nhosts = http://a.lan", 2, ["host names"]),
    ("[server]\norigins = a.lan", 2, ["http://"]),
    ("[server]\norigins = http://a.lan/page", 2, ["no path"]),
    ("[source.a]\ninput = song.wav", 2, ["file: before"]),
    ("[source.a]\ninput = file:", 2, ["file:PATH"]),
    ("[source.a]\ninput = pipe:-\nrate = 8000", 2, ["rate and channels"]),
    ("[source.a]\nrate = 48.000", 2, ["thousands"]),
    ("[source.a]\nrate = 100000001", 2, ["1 to 100000000"]),
    ("[source.a]\nchannels = 16385", 2, ["1 to 16384"]),
    ("[source.a]\ninput=pipe:-\nrate=8\nchannels=1\n[source.b]\ninput=pipe:-\nrate=8\nchannels=1",
     6, ["pipe of its own"]),
])
def test_a_mistake_is_named_with_its_line(spectrad, config, line, words):
    message = refusal(spectrad, config)
    assert f".conf:{line}: " in message
    for word in words:
        assert word in message


def test_the_later_of_two_values_holds_with_a_warning(spectrad):
    result = spectrad.run("check", config="[analysis]\nhop = 1\nHOP = 2\n")
    assert sections(result.stdout)["analysis"]["hop"] == "2"
    assert ".conf:3: hop is set again, which overrides line 2" in result.stderr


@pytest.mark.parametrize("host, is_loopback", [
    ("127.0.0.1", True), ("127.8.9.1", True), ("LocalHost", True), ("[::1]", True),
    ("0.0.0.0", False), ("[::]", False), ("192.0.2.1", False), ("[::ffff:192.0.2.1]", False),
    ("127.0.0.1.invalid", False),
])
def test_listening_beyond_loopback_needs_public(spectrad, host, is_loopback):
    config = f"[server]\nlisten = {host}:80\n"
    if not is_loopback:
        assert re.search(r"\.conf:2: .*public = true", refusal(spectrad, config))
        config += "public = true\n"
    assert sections(check(spectrad, config))["server"]["listen"] == f"{host.lower()}:80"


def test_sources_keep_their_order_and_replace_main(spectrad):
    config = "[source.z]\n[source.Hall 2.left]\n[source.a]\n"
    printed = sections(check(spectrad, config, settings={"Source.hall 2.LEFT.Hop": "1.5ms"}))
    assert list(printed)[5:] == ["source.z", "source.hall 2.left", "source.a"]
    assert printed["source.hall 2.left"]["hop"] == "1.5ms"


def test_set_wins_over_the_file(spectrad):
    settings = {"analysis.hop": 7, "analysis.window": "", "source.b.input": "device:a=b.c #1"}
    printed = sections(check(spectrad, PLAIN, settings=settings))
    assert (printed["analysis"]["hop"], printed["analysis"]["window"]) == ("7", "hann")
    assert printed["source.b"]["input"] == '"device:a=b.c #1"'


@pytest.mark.parametrize("key, value, words", [
    ("hop", 1, "SECTION.KEY=VALUE"),
    ("analysis.hopp", 1, 'nearest is "hop"'),
    ("analysis.floor", 1, "below ceiling"),
    ("source.rom.hop", 1, 'nearest is "room"'),
])
def test_a_bad_set_is_named(spectrad, key, value, words):
    message = refusal(spectrad, PLAIN, settings={key: value})
    assert f"--set {key}={value}: " in message and words in message


def test_where_relative_paths_start(spectrad):
    folder = spectrad.directory.resolve()
    (folder / "etc").mkdir()
    (folder / "etc" / "a.conf").write_text(
        "[source.a]\ninput = file:a.wav\n[source.b]\ninput = file:~/b.wav\n")
    result = spectrad.run("check", "-c", "etc/a.conf", settings={"source.c.input": "file:./c.wav"},
                          env={"HOME": "/home/someone"})
    assert [sections(result.stdout)[f"source.{name}"]["input"] for name in "abc"] == [
        f"file:{folder}/etc/a.wav", "file:/home/someone/b.wav", f"file:{folder}/c.wav"]


def test_where_the_file_is_looked_for(spectrad):
    for folder, hop in ((".config", 1), ("xdg", 2)):
        path = spectrad.directory / folder / "spectrad" / "spectrad.conf"
        path.parent.mkdir(parents=True)
        path.write_text(f"[analysis]\nhop = {hop}\n")
    for config_home, hop in ((None, "1"), ("", "1"), (spectrad.directory / "xdg", "2")):
        printed = check(spectrad, None, env={"XDG_CONFIG_HOME": config_home})
        assert sections(printed)["analysis"]["hop"] == hop
    assert sections(check(spectrad, ""))["analysis"]["hop"] == "25%"


@pytest.mark.parametrize("path, cause", [
    ("absent.conf", "No such file"), (".", "Is a directory"), ("huge.conf", "under 64 MiB"),
])
def test_a_file_that_cannot_be_read(spectrad, path, cause):
    with open(spectrad.directory / "huge.conf", "wb") as huge:
        huge.truncate(1 << 30)
    result = spectrad.run("check", "-c", path)
    assert result.returncode == 2 and path in result.stderr and cause in result.stderr


@pytest.mark.sanitize
@pytest.mark.parametrize("config", ["", PLAIN + "fft_size = 4096\nmerge = max\nselect = 2,1\n"])
def test_what_check_prints_loads_to_the_same(spectrad, config):
    printed = check(spectrad, config, settings={"server.origins": "http://a.lan, https://b.lan:1"})
    assert check(spectrad, printed) == printed
