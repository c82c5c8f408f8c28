"""What /proc says of the processes that a daemon has started."""

import collections
from pathlib import Path

Process = collections.namedtuple("Process", "name state parent")


def _look_up(pid):
    try:
        head, rest = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)
    except (OSError, ValueError):
        return Process(None, None, None)
    return Process(head.split("(", 1)[1], rest.split()[0], int(rest.split()[1]))


def name(pid):
    return _look_up(pid).name


def is_running(pid):
    """A zombie is not: in a container, nobody may be there to reap an orphan."""
    return _look_up(pid).state not in (None, "Z", "X")


def children(pid):
    """Zombies too."""
    everyone = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [each for each in everyone if _look_up(each).parent == pid]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def descriptor_count(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
