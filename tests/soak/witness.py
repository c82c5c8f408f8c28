"""A client that stays for the whole soak, and notes every frame that it misses."""

import threading

from harness import Closed, Frames


class Witness(threading.Thread):
    """`gaps` holds the samples at which frames stopped and resumed."""

    def __init__(self, daemon, source):
        super().__init__(daemon=True)
        self.source = source
        self.frames = 0
        self.gaps = []
        self.failure = None
        self._spectrad = daemon
        self._last = None
        self._is_leaving = False

    @property
    def formats(self):
        return self._last.id if self._last else 0

    @property
    def end_sample(self):
        return self._last.end_sample if self._last else 0

    def leave(self):
        self._is_leaving = True
        self.join()

    def run(self):
        try:
            with self._spectrad.stream(source=self.source, scale="log", bands=16) as client:
                while not self._is_leaving:
                    self._listen(client)
        except Exception as error:
            self.failure = repr(error)

    def _listen(self, client):
        try:
            message = client.receive(timeout=1)
        except TimeoutError:
            return
        if isinstance(message, Frames):
            self._note(message)
        else:
            assert not isinstance(message, Closed) and message["type"] != "error", message

    def _note(self, frames):
        last = self._last
        if last and frames.id == last.id:
            missing = frames.sample - last.end_sample
            assert missing == frames.dropped * frames.step, f"{missing} samples are unaccounted for"
        if last and frames.sample > last.end_sample:
            self.gaps.append((last.end_sample, frames.sample))
        self._last = frames
        self.frames += len(frames)
