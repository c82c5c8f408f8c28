#!/bin/sh
# usage: install_configuration.sh SOURCE TARGET
#
# For `meson install`, whose own rules would overwrite what an administrator has edited.
set -eu

target=${DESTDIR-}$2
if [ -e "$target" ] || [ -L "$target" ]; then
    report="Keeping $target"
else
    report="Installing $1 to $target"
    install -D -m 644 "$1" "$target"
fi
[ -n "${MESON_INSTALL_QUIET-}" ] || echo "$report"
