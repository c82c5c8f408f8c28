"""A blocking client of /v1/stream. It reads only while the test asks for a message."""

import asyncio
import json
import struct
import time
from dataclasses import dataclass, replace

import aiohttp
import numpy as np
import yarl

from .waiting import PATIENCE_S

HEADER = struct.Struct("<IIQdII")


class UpgradeRefused(Exception):
    def __init__(self, status):
        super().__init__(f"the upgrade was answered with {status}")
        self.status = status


@dataclass
class Closed:
    code: int


@dataclass
class Frames:
    id: int
    sample: int
    time: float
    dropped: int
    step: int
    values: np.ndarray  # (frames, channels, bins): float32, complex64 or uint8

    def __len__(self):
        return len(self.values)

    @property
    def end_sample(self):
        """Where the next frame starts."""
        return self.sample + len(self) * self.step


def join(messages):
    """One Frames of several, which must follow each other with no gap."""
    assert messages, "no frames came"
    for before, after in zip(messages, messages[1:]):
        assert (after.id, after.dropped, after.sample) == (before.id, 0, before.end_sample)
    return replace(messages[0], values=np.concatenate([each.values for each in messages]))


def assert_gaps_are_told(messages):
    for before, after in zip(messages, messages[1:]):
        assert after.sample == before.end_sample + after.dropped * after.step


def kind_of(message):
    return message["type"] if isinstance(message, dict) else type(message).__name__.lower()


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


class Decoder:
    """Reads a stream's messages. `format` is the latest format message, `state` the source's
    latest state, and `texts` every JSON message so far other than frames.
    """

    def __init__(self):
        self.format = self.state = None
        self.texts = []

    def decode_text(self, text):
        message = json.loads(text, parse_constant=refuse_constant)
        if message["type"] == "frames":
            assert self.format["encoding"] == "json"
            values = np.array(message["values"], np.float32)
            if self.format["unit"] == "complex":
                values = values.view(np.complex64).squeeze(-1)
            assert values.shape == self._shape(message["frames"])
            fields = (message[name] for name in ("id", "sample", "time", "dropped"))
            return self._frames(*fields, values)
        self.texts.append(message)
        if message["type"] == "format":
            self.format = message
        elif message["type"] == "source":
            self.state = message["state"]
        return message

    def decode_binary(self, data):
        format_id, frames, sample, unix_time, dropped, reserved = HEADER.unpack_from(data)
        assert reserved == 0
        assert self.format, "frames came before a format"
        dtype = {"u8": "u1", "f32": "<f4"}[self.format["encoding"]]
        if self.format["unit"] == "complex":
            dtype = "<c8"
        values = np.frombuffer(data, dtype, offset=HEADER.size).reshape(self._shape(frames))
        return self._frames(format_id, sample, unix_time, dropped, values)

    def _shape(self, frames):
        return (frames, self.format["channels"], self.format["bins"])

    def _frames(self, format_id, sample, unix_time, dropped, values):
        assert format_id == self.format["id"], "frames of an old id followed a new format"
        return Frames(format_id, sample, unix_time, dropped, self.format["step"], values)


class StreamClient(Decoder):
    def __init__(self, url, headers=None, tls=None):
        super().__init__()
        self._loop = asyncio.new_event_loop()
        self._session = self._socket = self._receiving = None
        try:
            self._run(self._connect(url, headers, tls))
        except aiohttp.WSServerHandshakeError as error:
            self.close()
            raise UpgradeRefused(error.status) from None
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def send(self, message):
        """Sends a dict as JSON, a str as text and bytes as a binary message."""
        if isinstance(message, bytes):
            self._run(self._socket.send_bytes(message))
        else:
            text = message if isinstance(message, str) else json.dumps(message)
            self._run(self._socket.send_str(text))

    def set(self, **options):
        """Returns the answer, a format or an error message, passing over frames before it."""
        self.send({"type": "set", **options})
        return self.expect("format", "error")

    def receive(self, timeout=PATIENCE_S):
        """The next message: a dict, Frames in any encoding, or Closed. Raises TimeoutError."""
        # A cancelled receive would mark the connection as broken, so the task outlives a timeout.
        self._receiving = self._receiving or self._loop.create_task(self._socket.receive())
        self._run(asyncio.wait([self._receiving], timeout=timeout))
        if not self._receiving.done():
            raise TimeoutError(f"no message for {timeout:.3g} s; the last: {self.texts[-3:]}")
        message, self._receiving = self._receiving.result(), None
        if message.type == aiohttp.WSMsgType.BINARY:
            return self.decode_binary(message.data)
        if message.type == aiohttp.WSMsgType.TEXT:
            return self.decode_text(message.data)
        is_close = message.type == aiohttp.WSMsgType.CLOSE
        return Closed(message.data if is_close else self._socket.close_code)

    def expect(self, *kinds, timeout=PATIENCE_S):
        """The next message of these kinds: format, source, error, frames or closed.

        Passes over the others, except that an error or a close that was not asked for fails.
        """
        deadline = time.monotonic() + timeout
        while kind_of(message := self.receive(deadline - time.monotonic())) not in kinds:
            assert kind_of(message) not in ("error", "closed"), f"{message} instead of {kinds}"
            assert time.monotonic() < deadline, f"no {kinds} for {timeout} s"
        return message

    def wait_for_state(self, state):
        while self.state != state:
            self.expect("source")

    def read_frames(self, count):
        """Whole messages until there are at least `count` frames, joined."""
        messages = []
        while count > 0:
            messages.append(self.expect("frames"))
            count -= len(messages[-1])
        return join(messages)

    def read_to_end(self):
        """Every frame until the source has ended, joined."""
        messages = []
        while self.state != "ended":
            if isinstance(message := self.expect("frames", "source"), Frames):
                messages.append(message)
        return join(messages)

    def close(self):
        if not self._loop.is_closed():
            self._run(self._disconnect())
            self._loop.close()

    def _run(self, coroutine):
        return self._loop.run_until_complete(coroutine)

    async def _connect(self, url, headers, tls):
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=PATIENCE_S))
        self._socket = await self._session.ws_connect(
            yarl.URL(url, encoded=True), headers=headers, max_msg_size=0, ssl=tls or False,
        )

    async def _disconnect(self):
        if self._receiving:
            self._receiving.cancel()
            await asyncio.wait([self._receiving])
        if self._socket:
            await self._socket.close()
        if self._session:
            await self._session.close()
        await asyncio.sleep(0)  # Lets the transport close its socket.
