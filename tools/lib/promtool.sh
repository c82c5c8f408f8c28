# shellcheck shell=bash
# Debian 12 and Ubuntu 22.04 have promtool only in the package of the Prometheus server, which
# starts listening once it is installed. So there the one program is unpacked into .deps/.

provide_promtool() {
    if have promtool || [[ -x $ROOT/.deps/promtool ]]; then
        return
    elif [[ $(apt_candidate promtool) == [0-9]* ]]; then
        install_packages promtool
    else
        unpack_promtool || say "promtool could not be fetched, so the test that needs it will skip"
    fi
}

unpack_promtool() (
    say "fetching promtool into .deps/"
    local work
    work=$(mktemp -d) || exit
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    apt-get -qq "-oAPT::Sandbox::User=$(id -un)" download prometheus &&
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool &&
        install -D usr/bin/promtool "$ROOT/.deps/promtool.part" &&
        mv "$ROOT/.deps/promtool.part" "$ROOT/.deps/promtool"
)
