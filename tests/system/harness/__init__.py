"""What the tests need to run spectrad as a user does, and to judge its answers."""

from . import reference, signals
from .daemon import Daemon
from .feeder import Feeder
from .http_client import Response, request
from .reports import assert_no_reports
from .sandbox import BINARY, REPOSITORY, Sandbox
from .stream_client import Closed, Frames, StreamClient, UpgradeRefused
from .waiting import PATIENCE_S, wait_until

__all__ = [
    "BINARY", "PATIENCE_S", "REPOSITORY", "Closed", "Daemon", "Feeder", "Frames", "Response",
    "Sandbox", "StreamClient", "UpgradeRefused", "assert_no_reports", "reference", "request",
    "signals", "wait_until",
]
