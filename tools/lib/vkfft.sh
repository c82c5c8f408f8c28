# shellcheck shell=bash
# VkFFT before 1.3.4 computes many sizes wrongly, and Debian 12 and Ubuntu 24.04 ship 1.2.26.

VKFFT_VERSION=1.3.4
VKFFT_DEBIAN_SUITE=trixie
VKFFT_DEBIAN_VERSION=1.3.4+ds2-1
VKFFT_DEBIAN_SHA256=6da7363e9461f8d19e6c8b7ece51c3b13d58a74849bb547a2a7b87b540fcaee7

provide_vkfft() {
    [[ -f $ROOT/.deps/vkfft/usr/include/vkFFT.h || -f $ROOT/subprojects/VkFFT/meson.build ]] &&
        return
    has_system_vkfft && return
    if vkfft_is_recent "$(apt_candidate libvkfft-dev)"; then
        install_packages libvkfft-dev
    elif ! is_debian || ! unpack_debian_vkfft; then
        say "no package of VkFFT $VKFFT_VERSION is to be had, so Meson will fetch it with git"
        install_packages git ca-certificates
    fi
}

has_system_vkfft() {
    # shellcheck disable=SC2016 # dpkg-query expands it.
    is_installed libvkfft-dev && vkfft_is_recent "$(dpkg-query -Wf '${Version}' libvkfft-dev)"
}

vkfft_is_recent() {
    [[ $1 == [0-9]* ]] && dpkg --compare-versions "$1" ge "$VKFFT_VERSION"
}

# Debian 13's package holds only headers and depends on nothing. It is fetched with lists of its
# own and unpacked into .deps/, so the system's apt never learns of the newer suite.
unpack_debian_vkfft() (
    say "fetching VkFFT $VKFFT_DEBIAN_VERSION from Debian 13 into .deps/vkfft"
    local work mirror
    work=$(mktemp -d) || exit
    trap 'rm -rf "$work"' EXIT
    cd "$work" && mkdir -p lists/partial || exit
    local apt=(
        apt-get -qq "-oDir::State::Lists=$work/lists" -oDir::Cache::pkgcache=
        -oDir::Cache::srcpkgcache= -oAcquire::Languages=none "-oAPT::Sandbox::User=$(id -un)"
    )
    mirror=$(apt_mirror Debian)
    if [[ -z $mirror ]]; then # Container images come with their lists removed.
        "${apt[@]}" update
        mirror=$(apt_mirror Debian "-oDir::State::Lists=$work/lists")
    fi
    [[ -n $mirror ]] || exit
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
        "$mirror $VKFFT_DEBIAN_SUITE main" >sources.list
    apt+=("-oDir::Etc::SourceList=$work/sources.list" -oDir::Etc::SourceParts=/dev/null)
    "${apt[@]}" update &&
        "${apt[@]}" download "libvkfft-dev=$VKFFT_DEBIAN_VERSION" &&
        mv libvkfft-dev_*.deb vkfft.deb &&
        sha256sum --check --quiet <<<"$VKFFT_DEBIAN_SHA256  vkfft.deb" &&
        mkdir -p "$ROOT/.deps" &&
        rm -rf "$ROOT/.deps/vkfft" "$ROOT/.deps/vkfft.part" &&
        dpkg -x vkfft.deb "$ROOT/.deps/vkfft.part" &&
        mv "$ROOT/.deps/vkfft.part" "$ROOT/.deps/vkfft"
)
