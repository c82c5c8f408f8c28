"""Every kind of audio file gives all its samples, or an error that names what is wrong with it."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest

from harness import signals, sound_files, wait_until
from harness.http_client import assert_refused

RATE, BLOCK = 48000, 64
LENGTH = 1500 * BLOCK
SOUND = signals.quantize(
    np.stack([signals.sine(1500, RATE, LENGTH, 0.5).ravel(), signals.noise(LENGTH).ravel()], 1),
    "s16")
LOSSLESS = [("wav", "s16"), ("wav", "s24"), ("wav", "s32"), ("wav", "f32"), ("rf64", "s24"),
            ("aiff", "s16"), ("aiff", "s24"), ("flac", "s16"), ("flac", "s24")]
OGG = [("ogg", "vorbis"), ("ogg", "opus")]
ID3V2 = b"ID3\3\0\0\0\2\0\0" + (b"\xff\xfb\x90\0" * 8192)  # as a cover may, it looks like frames
ID3V1 = b"TAG" + bytes(125)


@pytest.fixture(scope="module")
def daemon(module_spectrad):
    daemon = module_spectrad.serve_pipe(RATE)
    before = daemon.log
    yield daemon
    assert not any(word in daemon.log[len(before):] for word in ("Note:", "Warning:", "mpg123"))


def post(daemon, file, span=""):
    options = f"format=npy&unit=complex&window=rect&window_size={BLOCK}&hop={BLOCK}{span}"
    return daemon.request("POST", f"/v1/spectrogram?{options}", {}, file)


def decode(daemon, file, span=""):
    """The file's samples in whole blocks, from their transforms."""
    response = post(daemon, file, span)
    assert response.status == 200, response.text
    blocks = np.fft.irfft(np.load(io.BytesIO(response.body)).astype(complex))
    return blocks.transpose(0, 2, 1).reshape(-1, blocks.shape[1])


def assert_same(found, right):
    assert found.shape == right.shape
    assert np.abs(found - right).max() < 1e-6


@pytest.fixture
def make(tmp_path):
    def make(container, *encoding, samples=SOUND):
        if container != "mp3":
            path = sound_files.write(tmp_path / "f", samples, RATE, container, *encoding)
            return path.read_bytes()
        if not shutil.which("lame"):
            pytest.skip("LAME is not installed")
        source = signals.write_wav(tmp_path / "source.wav", samples, RATE, "s16")
        subprocess.run(["lame", "--quiet", *encoding, source, tmp_path / "f"], check=True)
        return (tmp_path / "f").read_bytes()
    return make


@pytest.mark.parametrize("kind", LOSSLESS, ids="-".join)
def test_lossless_files_are_exact(daemon, make, kind):
    assert_same(decode(daemon, make(*kind)), SOUND)


@pytest.mark.parametrize("kind", OGG, ids="-".join)
def test_ogg_files_are_as_libsndfile_decodes_them(daemon, make, tmp_path, kind):
    assert_same(decode(daemon, make(*kind)), sound_files.read(tmp_path / "f")[0])


@pytest.mark.sanitize
@pytest.mark.parametrize("kind", [("wav", "s24"), ("flac", "s16"), *OGG, ("mp3", "-V2", "-t")],
                         ids="-".join)
def test_a_span_holds_the_samples_of_the_whole(daemon, make, kind):
    file, first, end = make(*kind), 1001 * BLOCK, 1200 * BLOCK
    span = decode(daemon, file, f"&from={first}&to={end}")
    assert (span == decode(daemon, file)[first:end]).all()


@pytest.mark.parametrize("flags", [["-V2"], ["-b", "192"], ["-V2", "--add-id3v2", "--tt", "Hum"]])
def test_an_mp3_is_gapless(daemon, make, flags):
    """A shift by one sample would leave a difference of 0.1."""
    found = decode(daemon, make("mp3", *flags))
    assert found.shape == SOUND.shape
    assert np.abs(found - SOUND)[500:-500, 0].max() < 0.04


@pytest.mark.parametrize("kind", [("mp3", "-V2"), ("mp3", "-V2", "-t"), ("flac", "s16")],
                         ids="-".join)
def test_tags_change_nothing(daemon, make, kind):
    file = make(*kind)
    assert_same(decode(daemon, ID3V2 + file + ID3V1), decode(daemon, file))


def loud_then_quiet():
    """The first frames are the largest, so a length guessed from them is far too short."""
    return np.concatenate([signals.noise(RATE // 2).ravel(),
                           signals.sine(1500, RATE, 5 * RATE, 0.5).ravel()])


def test_a_variable_rate_mp3_with_no_header_is_read_to_its_end(daemon, make):
    samples = loud_then_quiet()
    found = decode(daemon, make("mp3", "-V2", "-t", samples=samples))
    assert len(samples) <= len(found) <= len(samples) + 3 * 1152
    assert found[len(samples) - 4800:len(samples)].std() == pytest.approx(0.5**1.5, rel=0.02)


def test_such_an_mp3_plays_to_its_end(spectrad, make, tmp_path):
    samples = loud_then_quiet()[:RATE]
    make("mp3", "-V2", "-t", samples=samples)
    daemon = spectrad.serve(f"file:{tmp_path / 'f'}", settings={"source.main.loop": "false"})
    wait_until(lambda: daemon.source()["state"] == "ended", "the end of the file")
    assert len(samples) <= daemon.source()["samples"] <= len(samples) + 3 * 1152


def test_joined_mp3_files_and_pieces_of_a_broadcast_are_read(daemon, make):
    file = make("mp3", "-V2")
    assert len(decode(daemon, file + ID3V1 + ID3V2 + file)) >= 2 * LENGTH
    assert len(decode(daemon, make("mp3", "-b", "128", "-t")[100:-100])) > LENGTH - 2 * 1152


def test_an_mp3_that_changes_its_rate_is_refused(daemon, make):
    file = make("mp3", "-V2", "-t") + make("mp3", "-V2", "-t", "--resample", "32")
    assert_refused(post(daemon, file), 400, "change their rate")


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
@pytest.mark.parametrize("encoding", ["s16", "s24", "f32"])
def test_a_wav_with_no_length_is_read_to_its_end(daemon, make, encoding, size):
    file = bytearray(make("wav", encoding))
    for position in (4, file.index(b"data") + 4):
        struct.pack_into("<I", file, position, size)
    assert_same(decode(daemon, bytes(file)), SOUND)


def test_the_tags_of_an_empty_wav_are_not_sound(daemon, make):
    file = make("wav", "s16")[:40] + bytes(4) + b"JUNK" + struct.pack("<I", 4000) + bytes(4000)
    assert post(daemon, file).status == 400


def test_a_flac_with_no_length_is_read_to_its_end(daemon, make):
    file = make("flac", "s16")
    assert file[22:26] == struct.pack(">I", LENGTH)
    assert_same(decode(daemon, file[:22] + bytes(4) + file[26:]), SOUND)


KINDS = [("wav", "s16"), ("rf64", "s16"), ("aiff", "s16"), ("flac", "s16"), *OGG, ("mp3", "-V2")]


@pytest.mark.sanitize
@pytest.mark.parametrize("kind", KINDS, ids="-".join)
def test_a_truncated_file_is_refused(daemon, make, kind):
    file = make(*kind)
    assert_refused(post(daemon, file[:len(file) * 2 // 3]), 400, "truncated")
    assert post(daemon, file[:30]).status in (400, 415)


@pytest.mark.parametrize("kind", [*KINDS[3:], ("mp3", "-V2", "-t")], ids="-".join)
def test_a_hole_is_refused(daemon, make, kind):
    file = make(*kind)
    middle = len(file) // 2
    assert_refused(post(daemon, file[:middle] + bytes(2000) + file[middle + 2000:]), 400, "damaged")


@pytest.mark.parametrize("file", [
    b"\0\0\0\x18ftypM4A " + bytes(200), b"\x1a\x45\xdf\xa3" + bytes(200), b"\xff\xf1\x50\x80" * 99,
    "not a sound\n".encode("utf-16") * 999, np.random.default_rng(0).bytes(300000),
], ids=["m4a", "webm", "aac", "text", "random"])
def test_an_unknown_kind_points_to_ffmpeg(daemon, file):
    assert_refused(post(daemon, file), 415, "M4A, WebM and others with: ffmpeg")


def test_a_chain_of_ogg_streams_is_not_cut_in_silence(daemon, make):
    assert_refused(post(daemon, make(*OGG[0]) + make(*OGG[0])), 415, "chain")
