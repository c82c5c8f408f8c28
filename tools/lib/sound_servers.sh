# shellcheck shell=bash
# The sound servers that the capture tests start. Once installed, one could start with the user's
# next session and take the sound card, and their packages remove one another. So what the system
# lacks of each is only unpacked, into .deps/NAME.

provide_sound_servers() {
    local plugin=pipewire-alsa # which has another name in Ubuntu 22.04
    [[ $(apt_candidate $plugin) == [0-9]* ]] || plugin=pipewire-audio-client-libraries
    provide_tree pulseaudio pulseaudio
    provide_tree pipewire pipewire-bin "$plugin" wireplumber
    provide_tree jack jackd2
}

# provide_tree NAME PACKAGE...
provide_tree() {
    [[ -d $ROOT/.deps/$1 ]] || unpack_missing "$ROOT/.deps/$1" "${@:2}" ||
        say "$1 could not be fetched, so the tests that need it will skip"
}

# unpack_missing FOLDER PACKAGE...: these and their dependencies, unless they are installed.
unpack_missing() (
    local folder=$1 plan missing work package
    shift
    plan=$(LC_ALL=C apt-get --simulate install --no-install-recommends "$@") || exit
    mapfile -t missing < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
    mkdir -p "$ROOT/.deps" && work=$(mktemp -d "$folder.XXXXXX") || exit
    trap 'rm -rf "$work"' EXIT
    cd "$work" && mkdir tree || exit
    if ((${#missing[@]})); then
        say "fetching ${missing[*]} into .deps/"
        apt-get -qq "-oAPT::Sandbox::User=$(id -un)" download "${missing[@]}" || exit
        for package in *.deb; do
            dpkg-deb --extract "$package" tree || exit
        done
    fi
    mv tree "$folder"
)
