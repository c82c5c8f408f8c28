"""The previous release, which this one must be able to replace."""

import re

import pytest

from harness import REPOSITORY

COMMIT = "b672b82"
VERSION = "0.1.0"
TREE = REPOSITORY / f"build-{VERSION}"  # Kept between runs, since it never changes.
ADDRESS = "127.0.0.1:8420"  # In the manual's examples.


def page(name):
    return (TREE / name).read_text(encoding="utf-8")


def blocks(language):
    """The code blocks of its README and its manual."""
    names = ["README.md", *sorted(TREE.glob("docs/*.md"))]
    return [block for name in names
            for kind, block in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page(name))
            if kind == language]


def assert_is_listed_break(words):
    """A test may expect a difference only if the changelog warns of it."""
    changelog = (REPOSITORY / "CHANGELOG.md").read_text(encoding="utf-8")
    assert words in re.search(r"(?ms)^### What may break\n(.*?)(?=^##|\Z)", changelog)[1]


def assert_keeps(old, new, varying=(), where=""):
    """`new` says what `old` does, and may have further members. Those that are named in `varying`
    keep only their type.
    """
    if isinstance(old, dict):
        assert [name for name in old if name not in new] == [], where
        for name in old:
            assert_keeps(old[name], new[name], varying, f"{where}/{name}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for old_item, new_item in zip(old, new):
            assert_keeps(old_item, new_item, varying, where)
    elif where.rsplit("/")[-1] in varying:
        assert type(new) is type(old) or {type(old), type(new)} == {int, float}, where
    else:
        assert new == pytest.approx(old, abs=0.01), where
