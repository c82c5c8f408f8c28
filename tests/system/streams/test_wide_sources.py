"""Wide sources, which are read through a relay and get batches of their own."""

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
