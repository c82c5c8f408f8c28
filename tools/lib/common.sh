# shellcheck shell=bash
# Sourced by the scripts in tools/. Nothing here changes the working directory, and whatever the
# set-up says goes to standard error, so that the program's paths and output stay its own.

ROOT=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

# shellcheck source=tools/lib/packages.sh
source "$ROOT/tools/lib/packages.sh"
# shellcheck source=tools/lib/vkfft.sh
source "$ROOT/tools/lib/vkfft.sh"
# shellcheck source=tools/lib/servers.sh
source "$ROOT/tools/lib/servers.sh"
# shellcheck source=tools/lib/sound_servers.sh
source "$ROOT/tools/lib/sound_servers.sh"

# The distribution's packages serve its own Python, which need not be the first on the PATH.
if uses_apt; then
    PYTHON=${PYTHON:-/usr/bin/python3}
else
    PYTHON=${PYTHON:-python3}
fi

# set_up [GROUP]...: installs what the build needs, and these groups of tools.
set_up() {
    if uses_apt; then
        install_groups build "$@"
        provide_vkfft
        if [[ " $* " == *" test "* ]]; then
            provide_promtool
            provide_server prometheus
            provide_server mosquitto mosquitto_passwd
            provide_server nginx
            provide_sound_servers
        fi
    elif (($#)) || [[ ! -x $ROOT/build/spectrad ]]; then
        list_needs build "$@"
    fi
    if ! have meson || ! have ninja; then
        die "Meson and Ninja are needed to build: install them and try again"
    fi
    if [[ $* == *test* || $* == *lint* ]]; then
        install_node_modules
    fi
} </dev/null >&2

install_node_modules() {
    local stamp=$ROOT/node_modules/.installed-lock.json
    cmp -s "$ROOT/package-lock.json" "$stamp" && return
    have npm || die "npm is needed, and the Node.js here came without it: install it and try again"
    say "installing the packages of package.json into node_modules/"
    (cd "$ROOT" && npm ci --ignore-scripts --no-audit --no-fund)
    cp "$ROOT/package-lock.json" "$stamp"
}

# build FOLDER [MESON_OPTION]...: brings ROOT/FOLDER up to date, in silence if it already is.
build() (
    cd "$ROOT" || exit
    local folder=$1
    shift
    mkdir -p "$folder"
    exec 9>"$folder/.lock"
    flock 9 # Two commands may start at once, and Ninja does not lock.
    if [[ ! -f $folder/build.ninja ]]; then
        meson setup "$@" "$folder"
    elif (($#)) && ! grep -qsxFe "$*" "$folder/.options"; then
        meson configure "$@" "$folder"
    fi
    if (($#)); then
        echo "$*" >"$folder/.options"
    fi
    if [[ $(ninja -C "$folder" -n) != *"no work to do"* ]]; then
        ninja -C "$folder"
    fi
) </dev/null >&2

# test_folder none|address|thread: where the tests are built for that sanitizer.
test_folder() {
    if [[ $1 == none ]]; then echo build; else echo "build-$1"; fi
}

# build_for_tests none|address|thread: with WERROR set, warnings are errors from then on.
build_for_tests() {
    local options=(-Dtests=enabled ${WERROR:+-Dwerror=true})
    case $1 in
    address)
        options+=("-Db_sanitize=address,undefined")
        if [[ $(cc -print-file-name=libvulkan_lvp.so) == /* ]]; then
            # Keeps lavapipe loaded: once Vulkan has unloaded it, its globals would look like leaks.
            options+=("-Dc_link_args=-Wl,--push-state,--no-as-needed,-lvulkan_lvp,--pop-state")
        fi
        ;;
    thread) options+=(-Db_sanitize=thread) ;;
    esac
    if [[ $1 != none ]]; then
        # A report needs only the lines, and describing the variables is slow.
        options+=(-Doptimization=1 -Dc_args=-g1 -Db_lundef=false)
    fi
    build "$(test_folder "$1")" "${options[@]}"
}
