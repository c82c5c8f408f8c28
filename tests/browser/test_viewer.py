"""The viewer in a browser. A test starts a daemon, and a script beside it works the page."""

import struct
import subprocess
import threading
import time

import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile

from harness import signals, wait_until


@pytest.mark.also_in("firefox", "webkit")
def test_watching(spectrad, browse):
    rate = 32000
    tones = signals.channels(signals.sine(2000, rate, rate, amplitude=0.5),
                             signals.sine(10000, rate, rate, amplitude=0.01))
    signals.write_wav(spectrad.directory / "tones.wav", tones, rate)
    signals.write_wav(spectrad.directory / "loud.wav", np.eye(rate, 1), rate)
    daemon = spectrad.serve(config=f"""
        [limits]
        work = 32
        [analysis]
        window_size = 512
        hop = 300
        [source.tones]
        input = file:tones.wav
        [source.loud]
        input = file:loud.wav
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
    browse("watching.js", daemon)


def check_exports(stem, sound, rate, hz):
    """They hold one second of the sound, whose strongest frequency is `hz`."""
    saved_rate, saved = wavfile.read(stem.with_suffix(".wav"))
    assert saved_rate == rate and len(saved) == pytest.approx(rate, rel=0.02)
    assert saved.tobytes() in sound.astype(np.float32).tobytes()

    assert Image.open(stem.with_suffix(".png")).size == (1600, 900)

    header, *rows = [line.split(",") for line in stem.with_suffix(".csv").read_text().splitlines()]
    first = header.index("seconds")  # A source's clock time comes before it.
    frequencies = np.array(header[first + 2:], float)
    table = np.array([row[first:] for row in rows], float)
    assert 0.9 < table[-1, 0] - table[0, 0] < 1.02
    strongest = frequencies[table[:, 2:].max(axis=0).argmax()]
    assert strongest == pytest.approx(hz, abs=np.diff(frequencies).max())


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.also_in("firefox", "webkit")
def test_looking_back(spectrad, browse):
    rate = 48000
    pair = sum(signals.sine(hz, rate, 20 * rate, amplitude=0.25) for hz in (1000, 1005))
    file_rate = 32000
    tone = np.pad(signals.sine(2000, file_rate, 2 * file_rate, amplitude=0.1), (2 * file_rate, 0))
    signals.write_wav(spectrad.directory / "tone.wav", tone, file_rate)
    daemon = spectrad.serve_pipe(rate)
    daemon.stdin.write(pair)
    daemon.stdin.close()
    wait_until(lambda: daemon.source()["state"] == "ended")

    browse("looking_back.js", daemon, spectrad.directory)

    check_exports(spectrad.directory / "source", pair, rate, 1000)
    check_exports(spectrad.directory / "file", tone, file_rate, 2000)


def riff_chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_recorders_files_and_other_pictures(spectrad, browse):
    folder, rate = spectrad.directory, 32000
    call = np.round(16384 * signals.sine(5000, rate, rate).ravel())

    def wav(samples, stated_rate, metadata=b""):
        head = struct.pack("<HHIIHH", 1, 1, stated_rate, 2 * stated_rate, 2, 16)
        data = riff_chunk(b"data", samples.astype("<i2").tobytes())
        return riff_chunk(b"RIFF", b"WAVE" + riff_chunk(b"fmt ", head) + metadata + data)

    def silence(seconds):
        """As an AudioMoth marks it: the bits of a count of blocks."""
        blocks = seconds * rate // 256
        return np.pad([1 if blocks >> bit & 1 else -1 for bit in range(32)], (0, 224))

    moth = riff_chunk(b"LIST", b"INFO" + riff_chunk(b"IART", b"AudioMoth 0123456789ABCDEF\0"))
    (folder / "slowed").write_bytes(
        wav(call, rate // 10, riff_chunk(b"guan", b"GUANO|Version: 1.0\nTE: 10\n")))
    (folder / "triggered").write_bytes(
        wav(np.concatenate([silence(40), call, silence(7), call, silence(1)]), rate, moth))
    (folder / "cut").write_bytes(wav(np.tile(call, 5), rate)[:44 + 4 * rate])
    Image.new("RGB", (64, 48), "teal").save(folder / "scan", "tiff")
    (folder / "photo").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")

    browse("files.js", spectrad.serve_pipe(rate), folder)

    triggered = np.concatenate(
        [np.zeros(40 * rate), call, np.zeros(7 * rate), call, np.zeros(rate)])
    for name, expected in {"slowed": call, "triggered": triggered, "cut": np.tile(call, 2)}.items():
        saved_rate, saved = wavfile.read(folder / f"{name}.wav")
        assert saved_rate == rate and np.array_equal(saved * 32768, expected), name


def test_behaving(spectrad, browse):
    token = "a-token-for-the-viewer"
    (spectrad.directory / "token").write_text(token)
    signals.write_wav(spectrad.directory / "noise.wav", signals.noise(8000), 8000)
    daemon = spectrad.serve(config="""
        [server]
        token_file = token
        [analysis]
        window_size = 256
        [source.kept]
        input = file:noise.wav
        [source.fleeting]
        input = file:noise.wav
        history = 0
    """)
    browse("behaving.js", daemon, token)


def test_gaps_and_calibration(spectrad, browse):
    rate, piece, fifo = 8000, 160, spectrad.fifo()
    daemon = spectrad.serve(config=f"""
        [source.main]
        input = pipe:{fifo.path}
        rate = {rate}
        channels = 2
        sample_format = f32
        channel_names = street, yard
        calibration = 94, 104
        window_size = 128
    """)
    tone = np.pad(signals.sine(1000, rate, rate, amplitude=0.5), (0, rate // 2))
    is_done = threading.Event()

    def play():
        began = time.monotonic()
        while not is_done.is_set():
            for first in range(0, len(tone), piece):
                time.sleep(max(0, began + (first + piece) / rate - time.monotonic()))
                fifo.write(signals.channels(*2 * [tone[first:first + piece]]))
            began += 2

    player = threading.Thread(target=play)
    player.start()
    try:
        browse("gaps.js", daemon)
    finally:
        is_done.set()
        player.join()


def test_reloading(spectrad, browse):
    signals.write_wav(spectrad.directory / "mono.wav", signals.noise(8000), 8000)
    signals.write_wav(spectrad.directory / "stereo.wav", signals.noise(32000, channels=2), 32000)
    daemon = spectrad.serve(config="""
        [analysis]
        window_size = 256
        [source.main]
        input = file:mono.wav
    """)
    browse("reloading.js", daemon, str(daemon.process.pid), daemon.config_path)


@pytest.mark.also_in("webkit")
def test_pictures(spectrad, browse):
    folder, name = spectrad.directory, "it's <b> $a.png"
    picture = np.random.default_rng(6).integers(0, 256, (48, 64), dtype=np.uint8)
    Image.fromarray(picture).save(folder / name)
    daemon = spectrad.serve("demo")

    browse("pictures.js", daemon, folder, name)

    def pixels(path):
        return np.asarray(Image.open(folder / path), float)

    spectrum = np.log1p(np.abs(np.fft.fftshift(np.fft.fft2(picture))))
    assert np.abs(pixels("fft.png") - 255 * spectrum / spectrum.max()).max() <= 0.51
    halved = Image.fromarray(picture.astype(np.float32)).resize((32, 24), Image.LANCZOS)
    assert np.abs(pixels("resample.png") - np.clip(halved, 0, 255)).max() <= 0.51
    assert "block=8" in (folder / "dct.sh").read_text()
    assert "highpass=0.03" in (folder / "filter.sh").read_text()
    for operation in ("fft", "dct", "filter", "resample"):
        subprocess.run(["sh", f"{operation}.sh"], cwd=folder, check=True)
        by_curl = pixels(name.replace(".png", f"-{operation}.png"))
        assert np.array_equal(by_curl, pixels(f"{operation}.png"))
