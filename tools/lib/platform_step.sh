#!/usr/bin/env bash
# usage: platform_step.sh run|test|package|arm64|shell [TEST_ARGUMENT]...
#
# The second half of tools/platform: one of its steps, as the user of the bare root.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname "$(readlink -f "$0")")/common.sh"

# A bare root has no curl, and Meson has brought Python.
check_serving() {
    "$PYTHON" "$ROOT/tools/lib/check_serving.py" "$@"
}

case $1 in
run)
    tools/run --version
    check_serving tools/run
    ;;
test) tools/test "${@:2}" ;;
package)
    rm -rf build-package
    tools/package
    sudo DEBIAN_FRONTEND=noninteractive apt-get -qy --reinstall install \
        ./build-package/spectrad_*.deb
    check_serving /usr/bin/spectrad
    ;;
arm64) tools/arm64 ;;
shell) bash ;;
esac
