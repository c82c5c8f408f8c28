"""The processor time and the memory that one more channel, source, client, publisher or job takes.

Each figure is the difference between a daemon with few and one with many, over the difference in
number. Only the daemon's own use counts, so other work on the machine matters little. Sources are
pipes that get 16-bit noise at 48 kHz in real time, every 10 ms, once their buffers are full.
"""

import argparse
import os
import selectors
import socket
import statistics
import time
from typing import NamedTuple

from harness import signals, wait_until
from harness.broker import Broker
from harness.publishing import section
from stage import HOST, RATE, Stage, jobs, processor_s

TICK_S = 0.01
BUFFER_SAMPLES = 2 ** 21  # What a source keeps with no history.
WARM_UP_S = 2.5  # A frame log grows for two seconds.
OPTIONS = {"fps": 20, "encoding": "u8"}
QUERY = "&".join(f"{key}={value}" for key, value in OPTIONS.items())


class Load(NamedTuple):
    sources: int = 1
    channels: int = 2
    clients: int = 1  # Of each source.
    publish: dict | None = None  # The keys of each source's publisher.


# The few, the many, and how many more those are.
COMPARISONS = {
    "channel": (Load(channels=4), Load(channels=64), 60),
    "source with a client": (Load(sources=4), Load(sources=20), 16),
    "client": (Load(clients=10), Load(clients=410), 400),
    "source with a publisher": (Load(2, 2, 0, OPTIONS), Load(6, 2, 0, OPTIONS), 4),
    "source with summaries only": (
        Load(2, 2, 0, {"frames": "false"}), Load(6, 2, 0, {"frames": "false"}), 4),
}


def open_stream(stage, daemon, source):
    """A WebSocket that is only drained, so that hundreds take little of the machine."""
    stream = stage.enter_context(socket.create_connection((HOST, daemon.port)))
    stream.sendall(
        f"GET /v1/stream?source={source}&{QUERY} HTTP/1.1\r\nHost: {HOST}\r\n"
        "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: c3BlY3RyYWQgYmVuY2ggMQ==\r\n\r\n".encode())
    assert stream.recv(4096).startswith(b"HTTP/1.1 101")
    return stream


def start(stage, load):
    """Returns the daemon and the pipes to it."""
    broker = stage.enter_context(Broker(stage.directory)).start() if load.publish else None
    settings, paths = {}, [stage.directory / f"pipe{i}" for i in range(load.sources)]
    for path in paths:
        os.mkfifo(path)
        source = {"input": f"pipe:{path}", "rate": RATE, "channels": load.channels, "history": 0}
        settings |= {f"source.{path.name}.{key}": value for key, value in source.items()}
    daemon = stage.serve(settings=settings)
    pipes = [stage.enter_context(open(path, "wb")) for path in paths]
    for pipe in pipes:
        pipe.write(bytes(BUFFER_SAMPLES * load.channels * 2))
        pipe.flush()
    total = BUFFER_SAMPLES * load.sources
    wait_until(lambda: daemon.metrics()("spectrad_source_samples_total") == total)
    if broker:
        keys = {key: value for path in paths for key, value
                in section(broker, path.name, source=path.name, **load.publish).items()}
        daemon.reload("".join("[{}]\n{} = {}\n".format(*key.rsplit(".", 1), value)
                              for key, value in keys.items()))
        wait_until(lambda: all(each["connected"] for each in daemon.status()["publishers"]))
    return daemon, pipes


def play(pipes, piece, streams, seconds):
    began = time.monotonic()
    for tick in range(round(seconds / TICK_S)):
        for pipe in pipes:
            pipe.write(piece)
            pipe.flush()
        for key, _ in streams.select(0):
            assert key.fileobj.recv(1 << 20)
        time.sleep(max(began + (tick + 1) * TICK_S - time.monotonic(), 0))


def measure(load, seconds):
    """The share of a core, and the resident bytes."""
    with Stage() as stage, selectors.DefaultSelector() as streams:
        daemon, pipes = start(stage, load)
        for source in range(load.sources):
            for _ in range(load.clients):
                streams.register(open_stream(stage, daemon, f"pipe{source}"), selectors.EVENT_READ)
        piece = signals.to_bytes(signals.noise(round(RATE * TICK_S), load.channels), "s16")
        play(pipes, piece, streams, WARM_UP_S)
        before_s, before = processor_s(daemon), daemon.metrics()
        play(pipes, piece, streams, seconds)
        used_s, after = processor_s(daemon) - before_s, daemon.metrics()

        def rate(name):
            return (after(f"spectrad_{name}_total") - before(f"spectrad_{name}_total")) / seconds

        receivers = load.sources * (load.clients + (load.publish == OPTIONS))
        assert rate("sent_frames") >= 0.9 * receivers * RATE / 2560 and not rate("dropped_frames")
        assert not load.publish or rate("publisher_summaries") >= 0.7 * load.sources
        return used_s / seconds, daemon.resident_bytes()


def spread(values, unit):
    return f"{statistics.median(values):.3g} {unit} ({min(values):.3g} to {max(values):.3g})"


def compare(name, options):
    few, many, more = COMPARISONS[name]
    turns = [(measure(few, options.seconds), measure(many, options.seconds))
             for _ in range(options.turns)]
    shares = [1000 * (b[0] - a[0]) / more for a, b in turns]
    sizes = [(b[1] - a[1]) / more / 1e3 for a, b in turns]
    print(f"{name}: {spread(shares, 'ms a second')}, {statistics.median(sizes):.0f} kB\n"
          f"  the few take {spread([1000 * a[0] for a, _ in turns], 'ms a second')}, "
          f"{statistics.median(a[1] for a, _ in turns) / 1e6:.1f} MB", flush=True)


def time_jobs(options):
    with Stage() as stage:
        for name, (path, body) in jobs(stage.directory).items():
            daemon = stage.serve_pipe(RATE)
            idle_bytes, times = daemon.resident_bytes(), []
            for _ in range(1 + 3 * options.turns):
                before_s = processor_s(daemon)
                assert daemon.request("POST", path, body=body).status == 200
                times.append(1000 * (processor_s(daemon) - before_s))
            print(f"{name} of {len(body) / 1e6:.1f} MB: {spread(times[1:], 'ms')}, "
                  f"{(daemon.peak_resident_bytes() - idle_bytes) / 1e6:.0f} MB at the peak")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="that each daemon is measured")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--only", choices=[*COMPARISONS, "job"])
    options = parser.parse_args()
    for name in COMPARISONS:
        if options.only in (None, name):
            compare(name, options)
    if options.only in (None, "job"):
        time_jobs(options)


if __name__ == "__main__":
    main()
