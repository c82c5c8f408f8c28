"""A microphone's calibration file: how it is read, and what it does."""

import numpy as np
import pytest

from harness import reference, signals

RATE = 48000
POINTS = [(100.5, -3.25), (500, 0), (1000, 0.5), (10000.5, 2), (20000, -6.125)]


def table(separator, mark=".", extra="", end="\n"):
    return "".join(f"{hz}|{db}{extra}".replace(".", mark).replace("|", separator) + end
                   for hz, db in POINTS)


FORMS = {
    "minidsp": '"Sens Factor =-1.23dB, AGain =18dB, SERNO: 7001234"\r\n'
               '"Auto-generated 90-degree calibration file"\r\n' + table("\t", end="\r\n"),
    "dayton": "*1000Hz\t-38.5\r\n\r\n" + table("\t", end="\t\r\n"),
    "rew": "* Measured by REW\nSensitivity -12.3 dBFS\n* Freq(Hz) SPL(dB) Phase(degrees)\n"
           + table(" ", extra="|-12.5"),
    "rew with commas": table(", ", extra="|0"),
    "rew with two kinds of comma": table(", ", ",", extra="|1.5"),
    "titles with numbers": "90 degree file\n2024-01-05\nLevel at 1 kHz\n" + table("   "),
    "comments": "# a\n; b\n// c\n" + table(" ", end=" # 1,2;3\n\n* 5 5\n") + "End of data\n",
    "csv": "Hz,dB,Phase\n" + table(",", extra="|3") + ",,\n",
    "quoted csv": "".join(f'"{hz}","{db}"\n'.replace(".", ",") for hz, db in POINTS),
    "semicolons": "sep=;\nFrequenz;Pegel\n" + table(";", ",", end=";\r\n"),
    "decimal commas and spaces": table(" ", ","),
    "old line ends": table("\t", ",", end="\r"),
    "thousands": "100.5\t-3.25\n500\t0\n1,000\t0.5\n10,000.5\t2\n20,000\t-6.125",
    "utf-16": table("\t", end="\r\n").encode("utf-16"),
    "thousands with points": "100,5;-3,25\n500;0\n1.000;0,5\n10.000,5;2\n20.000;-6,125",
    "thousands with spaces": "100,5;\u22123,25\n500;0\n1 000;+0,5\n10\u202f000,5;2\n20'000;-6,125",
    "units": "100.5 Hz -3.25 dB\n5e2Hz 0dB\n1 kHz, .5 dB\n10.0005k 2\n2E+04 -6.125",
    "kilohertz": "Frequency (kHz),dB\n0.1005,-3.25\n0.5,0\n1,0.5\n10.0005,2\n20,-6.125",
    "falling and repeated": "".join(f"{hz} {db}\n" * 2 for hz, db in reversed(POINTS)),
    "shuffled": "".join("{} {}\n".format(*POINTS[i]) for i in (2, 4, 0, 3, 2, 1)),
    "full-width digits": table(",").replace("1", "\uff11"),
    "utf-8 mark": table("\t").encode("utf-8-sig"),
    "latin-1": ("Mikrofon für 0°\n" + table("\t")).encode("latin-1"),
}


def write(spectrad, name, contents):
    path = spectrad.directory / name
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def read_sources(spectrad, corrections, general=""):
    """What each source, with its own value of `correction`, makes of the same noise."""
    samples = signals.noise(256)
    fifos = {name: spectrad.fifo(f"fifo{i}") for i, name in enumerate(corrections)}
    daemon = spectrad.serve(config=general + "".join(
        f"[source.{name}]\ninput = pipe:{fifos[name].path}\nrate = {RATE}\nchannels = 1\n"
        f"sample_format = f32\nwindow_size = 256\ncorrection = {value}\n"
        for name, value in corrections.items()))
    frames = {}
    for name, fifo in fifos.items():
        with daemon.stream(source=name) as client:
            fifo.write(samples)
            frames[name] = client.read_frames(1)
    return samples, frames


@pytest.mark.sanitize
def test_every_form_reads_the_same(spectrad):
    files = {name: write(spectrad, f"{name}.txt", text).name for name, text in FORMS.items()}
    samples, frames = read_sources(spectrad, files)
    expected = reference.analyse(samples, RATE, window_size=256, correction=POINTS)
    for name in FORMS:
        print(name)
        expected.assert_equals(frames[name])


def test_a_source_inherits_replaces_or_drops_the_general_correction(spectrad):
    write(spectrad, "general.txt", table(" "))
    write(spectrad, "one.txt", "1000 3")
    write(spectrad, "zero.txt", "Hz,dB,phase\n0,9,0\n1000,2,0\n4000,-2,0\n")
    corrections = {"a": "", "b": "one.txt", "c": "none", "d": "zero.txt"}
    samples, frames = read_sources(spectrad, corrections, "[analysis]\ncorrection = general.txt\n")
    from_zero = [(1, 9), (2, 2), (1000, 2), (4000, -2)]
    for name, points in {"a": POINTS, "b": [(1, 3)], "c": None, "d": from_zero}.items():
        expected = reference.analyse(samples, RATE, window_size=256, correction=points)
        expected.assert_equals(frames[name])


def test_it_is_subtracted_before_the_bands_but_not_from_complex_values(spectrad, backend):
    path = write(spectrad, "mic.txt", "1500 6\n6000 -6\n")
    daemon = spectrad.serve_pipe(RATE, settings={**backend, "source.main.correction": path})
    samples = sum(signals.sine(hz, RATE, 2048) for hz in (750, 3000, 4500, 12000))
    analyses = [{"window_size": 1024, **options} for options in (
        {}, {"scale": "octave:3", "weighting": "a", "offset": 94}, {"unit": "complex"})]
    clients = [daemon.stream(**options) for options in analyses]
    daemon.stdin.write(samples)
    daemon.stdin.close()
    frames = [client.read_to_end() for client in clients]
    for options, actual in zip(analyses, frames):
        expected = reference.analyse(samples, RATE, correction=[(1500, 6), (6000, -6)], **options)
        expected.assert_equals(actual)
    np.testing.assert_allclose(frames[0].values[0, 0, [16, 64, 96, 256]],
                               [-6, 0, 6 * np.log2(1.5), 6], atol=1e-3)


@pytest.mark.parametrize("db", [-250, -181, 150])
def test_a_sheet_of_sensitivities_applies_too(spectrad, backend, db):
    points = [(100, db), (10000, db + 3)]
    path = write(spectrad, "sheet.txt", "".join(f"{hz} {level}\n" for hz, level in points))
    daemon = spectrad.serve_pipe(RATE, settings={**backend, "source.main.correction": path})
    client, samples = daemon.stream(window_size=256), signals.noise(256)
    daemon.stdin.write(samples)
    expected = reference.analyse(samples, RATE, window_size=256, correction=points)
    expected.assert_equals(client.read_frames(1))


def test_an_analysed_file_gets_the_general_correction_and_no_sources(spectrad):
    write(spectrad, "general.txt", table(" "))
    write(spectrad, "main.txt", "1000 30")
    samples = signals.noise(3000)
    signals.write_wav(spectrad.directory / "take.wav", samples, RATE)
    result = spectrad.run("analyze", "take.wav", "-o", "take.npy", "scale=mel", settings={
        "compute.backend": "cpu", "analysis.correction": "general.txt",
        "source.main.correction": "main.txt"})
    assert result.returncode == 0, result.stderr
    expected = reference.analyse(samples, RATE, scale="mel", correction=POINTS)
    expected.assert_equals(np.load(spectrad.directory / "take.npy"))


@pytest.mark.parametrize("contents, place, words", [
    ("", "", "no line has a frequency"),
    ("Title\n* 20 1\n", "", "no line has a frequency"),
    ("20 1\n30\n", ":2", "expected a frequency"),
    ("20 1\n30 loud\n40 1\n", ":2", '"30 loud"'),
    ("20 1\nl00 2\n", ":2", "expected a frequency"),
    ("2O 1\n100 2\n", ":1", "expected a frequency"),
    ("NaN,1\n100,2\n", ":1", "expected a frequency"),
    ("Hz,dB\n,1\n100,2\n", ":2", "expected a frequency"),
    ("#DIV/0!\t1\n100\t2\n", ":1", "expected a frequency"),
    ("about 20,1.5\n100,2\n", ":1", "expected a frequency"),
    ("Hz,dB,Phase\nabout 20,-2.5,10.5\n100,2,4\n", ":2", "expected a frequency"),
    ("20 nan\n100 2\n", ":1", "expected a frequency"),
    ("20;1;0\n30;;45\n", ":2", "expected a frequency"),
    ("20 1\n30 1e999\n", ":2", "expected a frequency"),
    ("Title\r\n20,1\r\n30,-1,5\r\n", ":3", "decimal commas"),
    ("20,5,1,5\n", ":1", "decimal commas"),
    ("500\t1\n1,000\t2\n", ":2", "could be 1 or 1000 Hz"),
    ("20 1\n200 2\n20 3\n", ":3", "given twice"),
    ("20 -250.1\n", ":1", "from -250 to 250 dB"),
    ("20 1\n20 2\n", ":2", "given twice"),
    ("-20 1\n", ":1", "first column"),
    ("0,20,1.5\n1,2000,2.5\n", ":2", "second column"),
    ("Hz;Phase;dB\n20;5;1\n", ":1", "only then phase"),
    (b"20 1\n\x0030 1\n", ":2", "NUL"),
])
def test_check_names_the_file_and_the_line(spectrad, contents, place, words):
    path = write(spectrad, "mic.txt", contents)
    result = spectrad.run("check", config="[source.main]\n\ncorrection = mic.txt\n")
    assert result.returncode == 2
    assert f".conf:3: {path}{place}: " in result.stderr and words in result.stderr


def test_check_prints_the_path_or_says_that_it_is_missing(spectrad):
    settings = {"source.main.correction": "mic.txt"}
    result = spectrad.run("check", settings=settings)
    assert result.returncode == 2 and "cannot open the correction" in result.stderr
    path = write(spectrad, "mic.txt", table(" "))
    printed = spectrad.run("check", settings=settings).stdout
    assert f"correction = {path}\n" in printed
    assert spectrad.run("check", config=printed).stdout == printed


def test_a_client_cannot_name_a_file(spectrad):
    path = write(spectrad, "mic.txt", table(" "))
    daemon = spectrad.serve_pipe(RATE)
    assert "not an option" in daemon.connect(f"correction={path}").expect("error")["error"]
    assert "not an option" in daemon.stream().set(correction=str(path))["error"]
