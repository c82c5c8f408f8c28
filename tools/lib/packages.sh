# shellcheck shell=bash
# What the project needs from the system, in groups: build, package, test, lint, fuzz,
# platform and arm64.

# What the program is linked with, or loads. A cross build needs these for the other processor.
library_packages() {
    echo libc6-dev libvulkan-dev glslang-dev spirv-tools mesa-vulkan-drivers \
        portaudio19-dev libasound2-dev libsndfile1-dev libflac-dev \
        libwebsockets-dev libssl-dev libjansson-dev libfftw3-dev libsystemd-dev libmosquitto-dev \
        libpng-dev zlib1g-dev libjpeg-dev libexif-dev liblcms2-dev libstb-dev \
        libavformat-dev libavcodec-dev libswresample-dev libseccomp-dev libglib2.0-dev \
        libebur128-dev libsqlite3-dev
}

python_packages() {
    echo python3-pytest python3-pytest-timeout python3-pytest-xdist python3-prometheus-client \
        python3-numpy python3-scipy python3-pil python3-aiohttp python3-websockets
}

packages_for_build() {
    echo gcc g++ meson ninja-build pkg-config glslang-tools \
        libasound2-plugins fonts-dejavu-core tzdata
    library_packages
    # Left to itself, apt satisfies PortAudio with JACK 1, and removes JACK 2 and its users for it.
    is_installed libjack0 || echo libjack-jackd2-dev
}

packages_for_package() {
    echo build-essential debhelper
}

packages_for_test() {
    packages_for_package
    echo fakeroot groff-base man-db procps systemd ffmpeg
    python_packages
    echo libcmocka-dev vulkan-validationlayers python3-jinja2 \
        mosquitto-clients pulseaudio-utils imagemagick lame curl openssl jq time sqlite3
    if ! have "${CHROMIUM:-chromium-headless-shell}" && ! have chromium &&
        ! have chromium-browser && ! have google-chrome; then
        if is_debian; then echo chromium-headless-shell; else echo chromium-browser; fi
    fi
    if ! have "${FIREFOX:-firefox-esr}" && ! have firefox && is_debian; then echo firefox-esr; fi
    packages_for_node
    # Before version 20, Node.js has no WebSocket with which to run the documented client.
    if ! have node || [[ $(node --version) == v1?.* ]]; then echo node-ws; fi
}

packages_for_lint() {
    echo git libcmocka-dev clang-format clang-tidy shellcheck python3-flake8 python3-mypy
    packages_for_node
}

packages_for_fuzz() {
    echo clang libclang-rt-dev llvm # the last one names the lines in a report
}

packages_for_platform() {
    echo debootstrap rsync zstd
    is_debian || echo debian-archive-keyring
}

packages_for_arm64() {
    echo g++-aarch64-linux-gnu qemu-user
    python_packages
}

# A Node.js from elsewhere stays as it is: the distribution's npm would bring its own.
packages_for_node() {
    have node || echo nodejs npm
    if ! have npm && is_installed nodejs; then echo npm; fi
}

needs_for_build() {
    cat <<'END'
  C and C++ compilers, Meson 0.61, Ninja and pkg-config
  the Vulkan loader and headers, and a driver (Mesa's lavapipe serves where there is no GPU)
  glslang and SPIRV-Tools: programs, libraries and headers
  VkFFT 1.3.4, or git and the internet for Meson to fetch it
  with their headers: PortAudio, ALSA, libsndfile, FLAC, GLib, libwebsockets, jansson, libpng,
    OpenSSL, zlib, libjpeg-turbo, libexif, LittleCMS 2, libseccomp, libebur128,
    SQLite, and libavformat, libavcodec and libswresample of FFmpeg 4.4 or later
  for figures, stb_truetype and the font DejaVu Sans (-Dfont=PATH if Meson does not find it)
  for systemd's readiness and watchdog, libsystemd with its header
  for publishing over MQTT, libmosquitto 2 with its header
  for the CPU back end, FFTW in single and double precision, with its header
END
}

needs_for_test() {
    cat <<'END'
  cmocka, the Vulkan validation layers, PulseAudio, ImageMagick, LAME, curl, openssl, jq and GNU time
  Prometheus and its promtool
  systemd, man, groff, nginx, ffmpeg and the sqlite3 program
  Mosquitto 2, with mosquitto_passwd and mosquitto_sub
  PipeWire with its ALSA plugin, WirePlumber, and JACK 2
  Chromium, Firefox, Node.js 18 and npm
  for Python: pytest, pytest-timeout, pytest-xdist, NumPy, SciPy, Pillow, aiohttp, websockets
    and prometheus-client
END
}

needs_for_lint() {
    echo "  git, cmocka, clang-format, clang-tidy, shellcheck, flake8, mypy, Node.js 18 with npm"
}

needs_for_fuzz() {
    echo "  clang, with libFuzzer and the sanitizers (compiler-rt), and llvm-symbolizer"
}

needs_for_platform() {
    echo "  debootstrap with the keyring of the release, rsync, zstd and util-linux"
}

list_needs() {
    say "packages are installed for you only on Debian and Ubuntu. Here, see that you have:"
    local group
    for group; do
        "needs_for_$group"
    done
}

uses_apt() {
    have apt-get && have dpkg-query && grep -qsE '^ID(_LIKE)?=.*(debian|ubuntu)' /etc/os-release
}

is_debian() {
    ! grep -qE '^ID(_LIKE)?=.*ubuntu' /etc/os-release
}

installed_among() {
    # shellcheck disable=SC2016 # dpkg-query expands these.
    { dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true; } |
        sed -n 's/^installed //p'
}

is_installed() {
    [[ -n $(installed_among "$1") ]]
}

# The version that apt would install; it begins with a digit if there is one.
apt_candidate() {
    LC_ALL=C apt-cache policy "$1" | sed -n 's/.*Candidate: //p'
}

# apt_mirror Debian|Ubuntu [APT_OPTION]...: the one in use here. apt knows it once it has lists.
apt_mirror() {
    have apt-get || return 0
    # shellcheck disable=SC2016 # apt-get expands it.
    apt-get "${@:2}" indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

install_groups() {
    local group packages
    mapfile -t packages < <(for group; do "packages_for_$group"; done | tr ' ' '\n' | sort -u)
    install_packages "${packages[@]}"
}

install_packages() {
    local missing sudo=()
    mapfile -t missing < <(printf '%s\n' "$@" | grep -vxFf <(installed_among "$@"))
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        have sudo || die "there is no sudo here. As root, run: apt-get install ${missing[*]}"
        sudo=(sudo)
    fi
    say "installing${sudo[*]:+, through sudo}: ${missing[*]}"
    local apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q -oDPkg::Lock::Timeout=300)
    "${apt[@]}" update || say "not every package list could be updated; going on with those at hand"
    "${apt[@]}" install -y --no-install-recommends --no-remove "${missing[@]}" ||
        die "the packages could not be installed. Mend what apt reports above, and try again"
}
