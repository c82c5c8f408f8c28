"""Every kind of audio file gives all its samples, or an error that names what is wrong with it."""

import contextlib
import io
import os
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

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
    assert not any(word in daemon.log[len(before):] for word in ("Note:", "Warning:", " @ 0x"))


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


def ffmpeg(*arguments, **options):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    return subprocess.run(["ffmpeg", "-v", "fatal", "-nostdin", *map(str, arguments)],
                          stdout=subprocess.PIPE, **options).stdout


def as_ffmpeg_decodes(file, folder):
    (folder / "reference").write_bytes(file)
    values = ffmpeg("-i", folder / "reference", "-map", "0:a:0", "-f", "f32le", "-")
    return np.frombuffer(values, "<f4").reshape(-1, 2)


def whole_blocks(samples):
    return samples[:len(samples) // BLOCK * BLOCK]


def span_of(daemon, file):
    response = daemon.request("POST", "/v1/spectrum", {}, file)
    assert response.status == 200, response.text
    return response.json()["span"]


VIDEO = "-map 1 -map 0 -map 2 -c:v mpeg4 -disposition:a:0 0 -disposition:a:1 default"
ENCODINGS = {
    "aac.m4a": "-movflags faststart", "index-last.m4a": "", "alac.m4a": "-c:a alac",
    "fragments.m4a": "-frag_duration 300000 -movflags empty_moov", "adts.aac": "",
    "opus.webm": "-cluster_time_limit 300", "lame.mp3": "", "in-wav.wav": "-c:a libmp3lame",
    "vorbis.ogg": "-page_duration 200000", "opus.ogg": "-c:a libopus -page_duration 200000",
    "flac.oga": "-page_duration 200000", "wavpack.wv": "",
    "video.mp4": VIDEO, "video.mkv": VIDEO, "video.ts": VIDEO, "aac.ts": "-c:a aac",
}


@pytest.fixture(scope="module")
def encoded(tmp_path_factory):
    """SOUND in each of ENCODINGS. A video's second sound track is another, and its default."""
    folder = tmp_path_factory.mktemp("encoded")
    source = signals.write_wav(folder / "source.wav", SOUND, RATE, "s16")
    outputs = []
    for name, options in ENCODINGS.items():
        outputs += [*(options if options == VIDEO else f"-map 0 {options}").split(), folder / name]
    ffmpeg("-i", source, "-f", "lavfi", "-i", "testsrc=d=3:s=64x48", "-f", "lavfi", "-i",
           "sine=d=3", *outputs, "-map", "1", folder / "silent.webm", check=True)
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    for name in ("vorbis", "opus"):
        files[f"chain-of-{name}"] = files[f"{name}.ogg"] + ffmpeg(
            "-i", source, "-t", "1", "-c:a", f"lib{name}", "-f", "ogg", "-", check=True)
    files["chain-of-twins"] = files["opus.ogg"] * 2
    files["chain-of-rates"] = files["vorbis.ogg"] + ffmpeg(
        "-i", source, "-ar", "32000", "-f", "ogg", "-", check=True)
    return files


@pytest.mark.parametrize("name", [*ENCODINGS, "chain-of-vorbis", "chain-of-opus",
                                  "chain-of-twins", "chain-of-rates"])
def test_compressed_sound_is_as_ffmpeg_decodes_it(daemon, encoded, tmp_path, name):
    right = as_ffmpeg_decodes(encoded[name], tmp_path)
    assert len(right) >= (LENGTH * 1.4 if name.startswith("chain") else LENGTH)
    assert_same(decode(daemon, encoded[name]), whole_blocks(right))
    span = span_of(daemon, encoded[name])
    assert (round(span["seconds"] * RATE), span["missing"]) == (len(right), 0)


@pytest.mark.sanitize
def test_a_command_reads_an_m4a_and_warns_if_it_is_cut(spectrad, encoded, tmp_path):
    file = encoded["aac.m4a"]
    (tmp_path / "cut.m4a").write_bytes(file[:len(file) // 2])
    result = spectrad.run("analyze", str(tmp_path / "cut.m4a"), "-o", str(tmp_path / "a.json"))
    assert result.returncode == 0 and "truncated" in result.stderr
    result = spectrad.run("analyze", "-", "-o", str(tmp_path / "b.json"),
                          stdin=encoded["index-last.m4a"])
    assert result.returncode == 0 and "truncated" not in result.stderr


def test_an_m4a_plays_in_a_loop(spectrad, encoded, tmp_path):
    """The history is too short to repeat the loop from, so it is decoded again."""
    right = as_ffmpeg_decodes(encoded["aac.m4a"], tmp_path)
    daemon = spectrad.serve(f"file:{tmp_path / 'reference'}",
                            settings={"source.main.history": "1s"})
    first = len(right) - 4800
    wait_until(lambda: daemon.source()["samples"] >= first + 9600, "the second pass")
    response = daemon.get(f"/v1/audio?from={first}&to={first + 9600}")
    assert response.status == 200, response.text
    found = np.frombuffer(response.body[-9600 * 8:], "<f4").reshape(-1, 2)
    assert_same(found, np.concatenate([right[first:], right[:4800]]))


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


@pytest.mark.parametrize("lengths, cause", [
    ((LENGTH, LENGTH), "end to end"), ((LENGTH, LENGTH // 2), "end to end"),
    ((LENGTH // 2, LENGTH), "damaged"),
])
def test_joined_flac_files_are_refused_and_not_read_in_part(daemon, make, lengths, cause):
    file = b"".join(make("flac", "s16", samples=SOUND[:length]) for length in lengths)
    assert_refused(daemon.request("POST", "/v1/levels", {}, file), 400, cause)


STATE_THEIR_LENGTH = ["aac.m4a", "opus.webm", "lame.mp3"]


@pytest.mark.sanitize
@pytest.mark.parametrize("name", [*STATE_THEIR_LENGTH, "fragments.m4a", "adts.aac", "vorbis.ogg",
                                  "flac.oga"])
def test_a_truncated_file_is_read_for_all_that_it_holds(daemon, encoded, tmp_path, name):
    file = encoded[name][:len(encoded[name]) * 2 // 3]
    right = as_ffmpeg_decodes(file, tmp_path)
    assert len(right) > LENGTH / 3
    assert_same(decode(daemon, file), whole_blocks(right))
    if name in STATE_THEIR_LENGTH:
        assert span_of(daemon, file)["missing"] == pytest.approx((LENGTH - len(right)) / RATE,
                                                                 abs=0.05)
    assert post(daemon, file[:30]).status in (400, 415)


def test_a_cut_wma_avi_or_flv_lacks_what_its_header_promises(daemon, make, tmp_path):
    (tmp_path / "source.wav").write_bytes(make("wav", "s16"))
    options = {"a.wma": "", "mp3.avi": "", "pcm.avi": "-c:a pcm_s16le", "a.flv": "-c:a aac"}
    outputs = [word for name in options for word in (*options[name].split(), tmp_path / name)]
    ffmpeg("-i", tmp_path / "source.wav", *outputs, check=True)
    for name in options:
        file = (tmp_path / name).read_bytes()
        assert span_of(daemon, file)["missing"] == 0, name
        for share in 0.5, 0.75:
            span = span_of(daemon, file[:round(share * len(file))])
            assert span["missing"] > 0.3, name
            assert span["seconds"] + span["missing"] == pytest.approx(LENGTH / RATE, abs=0.1), name
    for container in "asf", "avi", "flv":  # written to a pipe, their headers promise nothing
        file = ffmpeg("-i", tmp_path / "source.wav", "-f", container, "-", check=True)
        assert span_of(daemon, file)["missing"] == 0, container


def test_an_m4a_that_was_cut_before_its_index_is_refused_as_such(daemon, encoded):
    assert_refused(post(daemon, encoded["index-last.m4a"][:20000]), 400, "truncated", "index")


@pytest.mark.parametrize("name", ["aac.m4a", "alac.m4a", "adts.aac", "opus.webm", "flac.oga",
                                  "wavpack.wv"])
def test_a_hole_in_compressed_sound_is_refused(daemon, encoded, name):
    file, middle = encoded[name], len(encoded[name]) // 2
    assert_refused(post(daemon, file[:middle] + bytes(2000) + file[middle + 2000:]), 400, "damaged")


@pytest.mark.parametrize("kind", [("flac", "s16"), *OGG, ("mp3", "-V2"), ("mp3", "-V2", "-t")],
                         ids="-".join)
def test_a_hole_is_refused(daemon, make, kind):
    file = make(*kind)
    middle = len(file) // 2
    assert_refused(post(daemon, file[:middle] + bytes(2000) + file[middle + 2000:]), 400, "damaged")


@pytest.mark.parametrize("name", ["vorbis.ogg", "opus.ogg", "flac.oga"])
def test_an_ogg_file_that_lacks_a_page_is_refused(daemon, encoded, name):
    pages = encoded[name].split(b"OggS")
    del pages[len(pages) * 2 // 3]
    assert_refused(post(daemon, b"OggS".join(pages)), 400, "damaged", "pages are missing")


@pytest.mark.parametrize("name", ["video.ts", "aac.ts"])
def test_a_transport_stream_may_be_joined_or_cut_but_not_lack_packets(daemon, encoded, name):
    """Whole frames go, from one start of a payload to the next, so that the rest decodes."""
    file, size = encoded[name], 188
    starts = [at for at in range(0, len(file), size)
              if file[at + 1] & 0x40 and b"\0\0\1\xc0" in file[at:at + 20]
              and file[at + 2] == (name == "video.ts")]
    first, second = starts[len(starts) // 2::3][:2]
    assert_refused(post(daemon, file[:first] + file[second:]), 400, "packets are missing")
    seconds = span_of(daemon, file)["seconds"]
    assert span_of(daemon, file + file)["seconds"] == pytest.approx(2 * seconds)
    for piece in file[first + size:], file[:first + size]:
        assert 0.3 * seconds < span_of(daemon, piece)["seconds"] < 0.7 * seconds


@pytest.mark.parametrize("file, status, cause", [
    (b"\0\0\0\x18ftypM4A " + bytes(200), 400, "truncated"),
    (b"\x1a\x45\xdf\xa3" + bytes(200), 415, "not an audio file"),
    (b"\0\0\0\x18ftypheic" + bytes(200), 415, "is a HEIC picture"),
    ("not a sound\n".encode("utf-16") * 999, 415, "not an audio file"),
    (np.random.default_rng(0).bytes(300000), 415, "not an audio file"),
    (bytes(5000000), 415, "not an audio file"),
], ids=["m4a", "webm", "heic", "text", "random", "zeros"])
def test_what_is_no_recording_is_refused(daemon, file, status, cause):
    assert_refused(post(daemon, file), status, cause)


def test_a_video_without_sound_is_refused(daemon, encoded):
    assert_refused(post(daemon, encoded["silent.webm"]), 415, "no sound track")


def box(name, *contents):
    return struct.pack(">I", 8 + sum(map(len, contents))) + name + b"".join(contents)


def mov_that_refers_to(path, file):
    """The index of `file`, with a QuickTime alias that says that the sound lies in `path`."""
    target = bytes(path)
    alias = box(b"alis", bytes(4 + 10 + 28 + 12 + 64 + 16), struct.pack(">HH", 1, 1), bytes(16),
                struct.pack(">HH", 2, len(target)), target, bytes(len(target) % 2), b"\xff\xff\0\0")
    index = bytearray(file[file.index(b"moov") - 4:])
    own = index.index(b"url ") - 4
    index[own:own + 12] = alias
    for name in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = index.index(name) - 4
        struct.pack_into(">I", index, at, struct.unpack_from(">I", index, at)[0] + len(alias) - 12)
    return file[:file.index(b"free") - 4] + index


def test_playlists_and_references_reach_no_file_and_no_host(daemon, spectrad, encoded, tmp_path):
    """Opening a FIFO that has no writer would hang, and a connection would wait to be accepted."""
    secret, trap = tmp_path / "secret.m4a", tmp_path / "trap.m4a"
    secret.write_bytes(encoded["index-last.m4a"])
    segment = tmp_path / "segment.ts"
    segment.write_bytes(encoded["video.ts"])
    os.mkfifo(trap)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.m4a"
        files = {f"{path.stem}.mov": mov_that_refers_to(path, encoded["index-last.m4a"])
                 for path in (secret, trap)}
        for i, place in enumerate((segment, trap, url)):
            files[f"{i}.m3u8"] = ("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n"
                                  f"#EXTINF:2,\n{place}\n#EXT-X-ENDLIST\n").encode()
        for i, place in enumerate((secret.name, trap.name, url)):
            files[f"{i}.ffconcat"] = f"ffconcat version 1.0\nfile '{place}'\n".encode()
        for name, file in files.items():
            (tmp_path / name).write_bytes(file)
            status, cause = (400, "refers to other") if "mov" in name else (415, "is a playlist")
            assert_refused(post(daemon, file), status, cause)
        for name in ("secret.mov", "0.m3u8", "2.m3u8", "0.ffconcat"):
            result = spectrad.run("analyze", str(tmp_path / name), "-o", str(tmp_path / "a.png"))
            assert result.returncode != 0 and not (tmp_path / "a.png").exists()
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    # The files do work, for a reader that follows them.
    for name, options in (("secret.mov", ["-enable_drefs", "1", "-use_absolute_path", "1"]),
                          ("0.m3u8", []), ("0.ffconcat", [])):
        assert len(ffmpeg(*options, "-i", tmp_path / name, "-f", "s16le", "-")) > 2 * LENGTH, name


def decoding_children(daemon):
    found = []
    for listing in Path(f"/proc/{daemon.process.pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [int(pid) for pid in listing.read_text().split()
                      if "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()]
    return found


def test_the_child_is_confined_and_ends_with_its_job(daemon, encoded):
    file = encoded["lame.mp3"] * 200
    head = (f"POST /v1/spectrum HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(file)}\r\n\r\n")
    with socket.create_connection((daemon.host, daemon.port)) as client:
        client.sendall(head.encode() + file)
        child = wait_until(lambda: decoding_children(daemon), "the child")[0]
        os.kill(child, signal.SIGSTOP)
        limits = Path(f"/proc/{child}/limits").read_text()
        assert "unlimited" not in next(line for line in limits.splitlines() if "address" in line)
    wait_until(lambda: not Path(f"/proc/{child}").exists(), "the end of the child")
