# shellcheck shell=bash
# A server's package starts it listening once it is installed, and again at every boot. The tests
# need only programs, so those are unpacked into .deps/.

# Debian 12 and Ubuntu 22.04 have promtool only in the package of the Prometheus server.
provide_promtool() {
    if has_program promtool; then
        return
    elif [[ $(apt_candidate promtool) == [0-9]* ]]; then
        install_packages promtool
    else
        unpack_programs prometheus promtool ||
            say "promtool could not be fetched, so the test that needs it will skip"
    fi
}

# provide_server PACKAGE [PROGRAM]...: the program of the package's name, and these others.
provide_server() {
    has_program "$1" && return
    local package=$1 depends libraries
    # Ubuntu 22.04's package nginx only leads to nginx-core. Modules are not needed.
    [[ $(LC_ALL=C apt-cache depends "$1") != *"Depends: $1-core"* ]] || package=$1-core
    depends=$(LC_ALL=C apt-cache depends "$package")
    mapfile -t libraries < <(sed -n '/-mod-/d; s/^ *Depends: \(lib\)/\1/p' <<<"$depends")
    ((${#libraries[@]} == 0)) || install_packages "${libraries[@]}"
    unpack_programs "$package" "${@:2}" "$1" ||
        say "$1 could not be fetched, so what needs it cannot run"
}

has_program() {
    PATH=$PATH:/usr/sbin:$ROOT/.deps have "$1"
}

# unpack_programs PACKAGE PROGRAM...
unpack_programs() (
    local package=$1 work program
    shift
    say "fetching $* into .deps/"
    work=$(mktemp -d) || exit
    trap 'rm -rf "$work"' EXIT
    cd "$work" || exit
    apt-get -qq "-oAPT::Sandbox::User=$(id -un)" download "$package" || exit
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --wildcards './usr/*bin/*' || exit
    for program; do
        install -D usr/*bin/"$program" "$ROOT/.deps/$program.part" &&
            mv "$ROOT/.deps/$program.part" "$ROOT/.deps/$program" || exit
    done
)
