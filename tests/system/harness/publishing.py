"""What the tests of publishing share."""

import json

from .stream_client import Decoder
from .waiting import wait_until


def section(broker, name="room", **keys):
    """The settings of a publisher. `broker` is a Broker or the key's text: never the default."""
    keys = {"broker": getattr(broker, "url", broker), **keys}
    return {f"publish.{name}.{key}": value for key, value in keys.items()}


def publisher(daemon, name="room"):
    """A publisher's entry in the status."""
    return next(each for each in daemon.status()["publishers"] if each["name"] == name)


def wait_until_connected(daemon, name="room"):
    wait_until(lambda: publisher(daemon, name)["connected"], "a connection to the broker")


def frames(reader):
    """The reader's messages of frames, each decoded by the format that came before it."""
    decoder, decoded = Decoder(), []
    for message in reader.messages():
        if message.subtopic == "format":
            decoder.decode_text(message.payload)
        elif message.subtopic == "frames":
            is_json = decoder.format["encoding"] == "json"
            decode = decoder.decode_text if is_json else decoder.decode_binary
            decoded.append(decode(message.payload))
    return decoded


def notes(reader, subtopic, count=1):
    """The formats or the summaries, once there are so many."""
    return [json.loads(each.payload) for each in reader.wait_for(subtopic, count)]
