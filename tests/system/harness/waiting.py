"""Waiting on conditions."""

import time

# Long enough for software Vulkan to compile a plan on a busy machine under a sanitizer.
PATIENCE_S = 180


def wait_until(condition, what="the condition", timeout=PATIENCE_S):
    """Returns the first true result of condition()."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s in vain for {what}"
        time.sleep(0.02)
    return result
