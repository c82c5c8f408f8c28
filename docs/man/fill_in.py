#!/usr/bin/env python3
"""usage: fill_in.py PROGRAM TEMPLATE OUTPUT

Makes a manual page. Its commands, flags, options and keys come from the program's help, which
prints the option tables, so they cannot go out of date.
"""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

# An entry of a list, with its continuation lines. The text may start on the next line.
ENTRY = re.compile(r"^  (spectrad .*|-\S.*?(?=  )|\S+)\s+(.*(?:\n   .*)*)", re.MULTILINE)


def escaped(text: str) -> str:
    text = " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-").replace("~", r"\(ti")
    text = "".join(each if each.isascii() else rf"\[u{ord(each):04X}]" for each in text)
    return rf"\&{text}" if text.startswith((".", "'")) else text


def entries(block: str) -> str:
    return "".join(f".TP 16\n\\fB{escaped(term)}\\fR\n{escaped(text)}\n"
                   for term, text in ENTRY.findall(block))


def roff(blocks: list[str], heading_macro: str) -> str:
    """A block is a paragraph, or a list under a heading."""
    page = ""
    for block in blocks:
        heading = block.split("\n  ")[0]
        macro = heading_macro if heading != block else ".PP"
        page += f"{macro}\n{escaped(heading)}\n{entries(block)}"
    return page


def output_of(*command: str) -> str:
    return subprocess.check_output(command, encoding="utf-8").strip()


def split_help(*command: str) -> tuple[str, list[str], str, list[str]]:
    """The usage, what is said of the command, the flags, and the sections of keys."""
    blocks = output_of(*command, "--help").split("\n\n")
    flags = next(at for at, block in enumerate(blocks) if block.startswith("Flags:"))
    keys = [block for block in blocks[flags:] if block.startswith("[")]
    return blocks[0], blocks[1:flags], blocks[flags], keys


def commands(program: str, usage: str) -> str:
    page = ""
    for synopsis, summary in ENTRY.findall(usage):
        name = synopsis.split()[1].strip("[]")
        page += f".SS {name}\n{escaped(summary[0].upper() + summary[1:])}.\n"
        page += roff(split_help(program, name)[1], ".PP")
    return page


def main(program: str, template: str, output: str) -> None:
    program = str(Path(program).resolve())
    usage, _, flags, keys = split_help(program)
    parts: dict[str, Callable[[], str]] = {
        "version": lambda: output_of(program, "--version"),
        "synopsis": lambda: "\n.br\n".join(escaped(line) for line, _ in ENTRY.findall(usage)),
        "commands": lambda: commands(program, usage),
        "flags": lambda: entries(flags),
        "keys": lambda: roff(keys, ".SS"),
    }
    page = re.sub(r"@(\w+)@", lambda match: parts[match[1]]().rstrip(), Path(template).read_text())
    Path(output).write_text(page)


if __name__ == "__main__":
    main(*sys.argv[1:])
