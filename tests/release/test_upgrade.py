"""The packages replace the previous release's, and what was set up or compiled for it works."""

import re

import pytest

import previous
from harness import BINARY, REPOSITORY
from harness.installation import EDITED, output_of

pytestmark = pytest.mark.timeout(3600)


def library_of(root):
    return root.find("libspectrad.so.0")


def test_every_package_and_the_changelog_have_the_new_version(old_root, new_root):
    version = output_of(BINARY, "--version").split()[1]
    assert output_of(old_root.program, "--version").split()[1] == previous.VERSION != version
    assert output_of(new_root.program, "--version").split()[1] == version
    status = new_root.dpkg("--status", "spectrad", "libspectrad0", "libspectrad-dev")
    assert re.findall(r"(?m)^Version: (.*)", status) == [version] * 3
    assert new_root.find("libspectrad.so.*.*").name == f"libspectrad.so.{version}"
    assert re.search(r"(?m)^## (.*)", new_root.find("CHANGELOG.md").read_text())[1] == version


def test_the_edited_configuration_is_kept_and_serves(new_root):
    assert new_root.configuration.read_text() == previous.page("config/spectrad.conf") + EDITED
    offered = new_root.configuration.with_suffix(".conf.dpkg-dist")
    assert offered.read_text() == (REPOSITORY / "config/spectrad.conf").read_text()
    new_root.assert_serves_as_edited()


@pytest.mark.parametrize("name", ["loudest_frequency.c", "thumbnail_spectrum.c"])
def test_a_compiled_example_prints_the_same_with_the_new_library(old_root, new_root, tmp_path,
                                                                 name):
    output_of("cc", old_root.find(name), f"-I{old_root.prefix}/include", library_of(old_root),
              "-lm", cwd=tmp_path)
    old, new = (output_of("./a.out", cwd=tmp_path, env={"LD_LIBRARY_PATH": library_of(root).parent})
                for root in (old_root, new_root))
    assert new == old != ""


def test_every_symbol_is_still_exported(old_root, new_root):
    old, new = (set(re.findall(r" T (\S+)", output_of("nm", "-D", library_of(root))))
                for root in (old_root, new_root))
    assert "spectrad_version" in old
    assert old - new == set()


def layout_expressions(header):
    """C for each constant's value, each member's place and size, and each fixed size."""
    constants = re.findall(r"(SPECTRAD_\w+)(?= = | [\d(])", header)
    expressions = constants.copy()
    for body, name in re.findall(r"(?s)typedef struct \w+ \{(.*?)\} (\w+);", header):
        members = re.findall(r"(\w+)(?:\[\d+\])?[,;]", body)
        for member in members:
            expressions += [f"offsetof({name}, {member})", f"sizeof((({name} *)0)->{member})"]
        if members[0] != "size":  # Only a struct that states its size may grow.
            expressions.append(f"sizeof({name})")
    return expressions


def test_the_header_keeps_every_prototype_constant_and_layout(old_root, new_root, tmp_path):
    header = re.sub(r"(?s)/\*.*?\*/", "", old_root.find("spectrad.h").read_text())
    # C refuses to declare these again with other types.
    declarations = re.findall(r"(?m)^(?:SPECTRAD_API|typedef void) [^;]*;", header)
    assert len(declarations) > header.count("\nSPECTRAD_API")
    lines = [f'printf("{each} = %g\\n", (double)({each}));' for each in layout_expressions(header)]
    (tmp_path / "layout.c").write_text("\n".join(
        ["#include <spectrad.h>", "#include <stdio.h>", *declarations,
         "int main(void) {", *lines, "}"]))

    def layout(root):
        output_of("cc", "-Werror", f"-I{root.prefix}/include", "layout.c", cwd=tmp_path)
        return output_of("./a.out", cwd=tmp_path).splitlines()

    old = layout(old_root)
    assert {"SPECTRAD_UNIT_PSD = 1", "sizeof(spectrad_error) = 1024"} < set(old)
    assert layout(new_root) == old
