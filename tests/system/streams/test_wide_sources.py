"""Wide sources, which are read through a relay and get batches of their own."""

import array
import ctypes
import fcntl
import termios

import numpy as np

from harness import reference, signals

RATE, CHANNELS, LENGTH = 48000, 345, 6000  # A sample is no whole fraction of a page.


def test_two_wide_pipes_that_are_out_of_step_lose_nothing(spectrad):
    fifo = spectrad.fifo(sample_format="s16")
    source = {"input": f"pipe:{fifo.path}", "rate": RATE, "channels": CHANNELS,
              "sample_format": "s16"}
    daemon = spectrad.serve_pipe(RATE, CHANNELS, "s16", settings={
        f"source.other.{key}": value for key, value in source.items()})
    options = {"select": f"1,{CHANNELS}", "fps": 40}
    clients = [daemon.stream(source=name, **options) for name in ("main", "other")]
    sounds = [signals.quantize(signals.noise(LENGTH, CHANNELS, seed=seed), "s16")
              for seed in range(2)]
    for feeder, sound, piece in zip((daemon.stdin, fifo), sounds, (100_003, 1_500_001)):
        data = signals.to_bytes(sound, "s16")
        for first in range(0, len(data), piece):
            feeder.write(data[first:first + piece])
        feeder.close()

    expected = [reference.analyse(sound, RATE, **options) for sound in sounds]
    expected[0].assert_equals(clients[0].read_to_end())
    expected[1].assert_equals(clients[1].read_frames(len(expected[1])))


def splice_and_spoil(pipe, data):
    """Gives the pipe the same pages each time, and zeroes them once it is empty."""
    pages, unread = np.empty(400_000, np.uint8), array.array("i", [0])
    while len(data):
        count = min(len(pages), len(data))
        pages[:count] = data[:count]
        vector = (ctypes.c_size_t * 2)(pages.ctypes.data, count)
        given = ctypes.CDLL(None).vmsplice(pipe.fileno(), vector, ctypes.c_size_t(1), 0)
        assert given > 0
        data = data[given:]
        while fcntl.ioctl(pipe, termios.FIONREAD, unread) == 0 and unread[0]:
            pass
        pages[:] = 0


def test_a_writer_may_reuse_spliced_pages_as_soon_as_the_pipe_is_empty(spectrad):
    path = spectrad.fifo().path
    daemon = spectrad.serve(f"pipe:{path}", settings={
        "source.main.rate": RATE, "source.main.channels": CHANNELS,
        "source.main.sample_format": "s16"})
    options = {"select": "mix", "fps": 10, "merge": "mean"}
    client = daemon.stream(**options)
    sound = signals.quantize(signals.noise(4 * LENGTH, CHANNELS), "s16")
    with open(path, "wb") as pipe:
        splice_and_spoil(pipe, np.frombuffer(signals.to_bytes(sound, "s16"), np.uint8))
    expected = reference.analyse(sound, RATE, **options)
    expected.assert_equals(client.read_frames(len(expected)))
