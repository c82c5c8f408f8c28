# shellcheck shell=bash
# Makes a bare Debian or Ubuntu in a folder, and runs commands in it. This keeps a trial apart from
# the machine's packages; it is no defence, since the root's user has sudo.

ROOT_USER=tester
ROOT_SOURCES=/home/$ROOT_USER/spectrad
# How the network is reached, and how strict the tests are. Nothing else enters the root.
PASSED_VARIABLES=http_proxy,https_proxy,no_proxy,npm_config_registry,TERM,WERROR,STRICT_SKIPS

# isolated COMMAND...: with mounts and processes of its own, all of which end when it does.
isolated() {
    setpriv --pdeathsig KILL unshare --mount --pid --ipc --kill-child --mount-proc "$@"
}

is_ubuntu_suite() {
    [[ $1 =~ ^(jammy|noble)$ || $(readlink "/usr/share/debootstrap/scripts/$1") == gutsy ]]
}

# provide_root FOLDER SUITE
provide_root() {
    local folder=$1 suite=$2
    local stamp=$folder/etc/spectrad-root
    grep -qsxF "$suite" "$stamp" && return
    mkdir -p "$folder"
    [[ -z $(ls -A "$folder") ]] || die "$folder is neither empty nor a finished root of $suite"
    chmod 755 "$folder"
    bootstrap "$folder" "$suite"
    copy_network_settings "$folder"
    # No package may start a service.
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$folder/usr/sbin/policy-rc.d"
    echo force-unsafe-io >"$folder/etc/dpkg/dpkg.cfg.d/unsafe-io"
    chroot "$folder" useradd --create-home --shell /bin/bash "$ROOT_USER"
    printf '%s\n' "Defaults env_keep += \"${PASSED_VARIABLES//,/ }\"" \
        "$ROOT_USER ALL=(ALL) NOPASSWD: ALL" >"$folder/etc/sudoers.d/$ROOT_USER"
    echo "$suite" >"$stamp"
}

bootstrap() {
    local folder=$1 suite=$2 label=Debian components=main script=sid mirror
    if is_ubuntu_suite "$suite"; then
        label=Ubuntu components=main,universe script=gutsy
    fi
    mirror=${MIRROR:-$(apt_mirror "$label")}
    # All of a distribution's releases share one script, so they may be newer than debootstrap.
    isolated debootstrap --variant=minbase --include=sudo,ca-certificates --force-check-gpg \
        "--components=$components" ${KEYRING:+"--keyring=$KEYRING"} \
        "$suite" "$folder" "$mirror" "/usr/share/debootstrap/scripts/$script" >&2
    # An installed system follows these suites too, and gets its browsers from them.
    if [[ $label == Ubuntu ]]; then
        sed -i "p; s/ $suite / $suite-updates /" "$folder/etc/apt/sources.list"
    elif [[ $suite != sid && $suite != unstable ]]; then
        echo "deb ${mirror%/}-security $suite-security main" >>"$folder/etc/apt/sources.list"
    fi
}

# Names, proxies and local certificate authorities, as this machine has them.
copy_network_settings() {
    local folder=$1 authorities=/usr/local/share/ca-certificates
    cp /etc/hosts "$folder/etc/"
    if have apt-config; then
        apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until \
            >"$folder/etc/apt/apt.conf.d/50host"
    fi
    if [[ -d $authorities ]]; then
        cp -RLT "$authorities" "$folder$authorities"
        chroot "$folder" update-ca-certificates >&2
    fi
}

# copy_sources FOLDER SUITE: all but what was built or fetched. Files are compared by content and
# dated now, so that a kept root rebuilds exactly what has changed.
copy_sources() {
    local folder=$1 suite=$2 owner
    owner=$(chroot "$folder" stat -c %u:%g "/home/$ROOT_USER")
    local copy=(rsync --recursive --links --perms --checksum --owner --group "--chown=$owner")
    "${copy[@]}" --delete --exclude={/.git,/build,'/build-*',/.deps,/subprojects/VkFFT} \
        --exclude={node_modules,__pycache__,'.*_cache'} "$ROOT/" "$folder$ROOT_SOURCES"
    # Ubuntu's set-up would clone VkFFT, which a machine behind a package mirror cannot.
    if is_ubuntu_suite "$suite" && [[ -d $ROOT/.deps/vkfft ]]; then
        "${copy[@]}" --relative "$ROOT/./.deps/vkfft" "$folder$ROOT_SOURCES"
    fi
}

# in_root FOLDER COMMAND...: as the user, among the sources.
in_root() {
    local folder=$1 name variables=()
    shift
    for name in ${PASSED_VARIABLES//,/ }; do
        variables+=(${!name:+"$name=${!name}"})
    done
    # The shell stays as process 1, and reaps orphans.
    isolated bash -ec "$(declare -f enter_root)"'; enter_root "$@"' - \
        "$folder" "$ROOT/../shared/corpus" "$ROOT_SOURCES/../shared/corpus" \
        setpriv "--reuid=$ROOT_USER" "--regid=$ROOT_USER" --init-groups --reset-env \
        env -C "$ROOT_SOURCES" LANG=C.UTF-8 "${variables[@]}" "$@"
}

# enter_root FOLDER CORPUS CORPUS_INSIDE COMMAND...: only for a process that is isolated.
enter_root() {
    mount --bind "$1" "$1"
    cd "$1" || exit
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys
    mount -t devpts -o ptmxmode=666 devpts dev/pts
    mount -t tmpfs tmpfs dev/shm
    if [[ -d $2 ]]; then
        mkdir -p ".$3"
        mount --bind -o ro "$2" ".$3"
    fi
    # Not chroot, in which the kernel refuses the namespaces of Chromium's sandbox.
    pivot_root . mnt
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    umount --lazy /mnt
    "${@:4}"
}
