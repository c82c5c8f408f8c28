"""Recognises the complaints of the sanitizers and of Vulkan's validation layers."""

import re

REPORT = re.compile(
    r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: "
    r"|Validation (Error|Warning|Performance Warning)|VUID-|SYNC-HAZARD"
)


def assert_no_reports(output):
    if match := REPORT.search(output):
        start = output.rfind("\n", 0, match.start()) + 1
        raise AssertionError("a sanitizer or validation layer reported:\n" + output[start:][:8000])
