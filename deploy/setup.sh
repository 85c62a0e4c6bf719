# Set-up shared by the scripts here. Source it from bash; it moves to the repository's root.
# shellcheck shell=bash
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build=${CUBEK_BUILD:-build}

# Installs those of the Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This system has no apt. Its own versions of these packages are needed: $*" >&2
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# python_environment FOLDER PIP_ARGUMENT...: makes a virtual environment if there is none, and installs into it.
python_environment() {
    local folder=$1
    shift
    if [[ ! -x $folder/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
        python3 -m venv "$folder"
    fi
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Takes cmake's options. The daemon runs gcc for CPU kernels and g++ for the simulator's.
configure() {
    install_packages gcc g++ libc6-dev cmake ninja-build pkg-config \
        libuv1-dev libcjson-dev libsqlite3-dev libsodium-dev libcmocka-dev \
        libpng-dev libjpeg-dev libexif-dev libminizip-dev libcsv-dev libdlpack-dev
    local generator=(-G Ninja)
    [[ ! -f $build/CMakeCache.txt ]] || generator=()
    cmake -B "$build" "${generator[@]}" "$@"
}

build_programs() {
    configure --log-level=NOTICE
    cmake --build "$build" --parallel "$(nproc)" --target cubekd cubek-client cubek cubek_local
}

# test_pytorch FOLDER: runs tests/pytorch with the Python of that virtual environment.
test_pytorch() {
    # torch.compile builds extension modules.
    install_packages python3-dev
    CUBEK_BUILD=$(realpath "$build") PYTHONPATH=$PWD/clients/python \
        "$1/bin/python" -m pytest -q -rs -p no:cacheprovider tests/pytorch
}

say_what_is_missing() {
    if [[ ! -e /dev/nvidiactl && ! -e /dev/dxg && ! -e /dev/kfd ]]; then
        echo "No GPU was found: kernels run on the CPU. GPU code is simulated, and compiled where its compiler is installed."
    fi
}

stop_private_daemon() {
    kill "$daemon_pid" 2>/dev/null && wait "$daemon_pid" || true
    rm -rf "$daemon_folder"
}

# Starts a daemon with its own socket and an empty cache, both gone when the script ends, and sets CUBEK_SOCKET.
start_private_daemon() {
    daemon_folder=$(mktemp -d)
    export CUBEK_SOCKET=$daemon_folder/cubek.sock
    "$build/cubekd" --socket "$CUBEK_SOCKET" --cache "$daemon_folder/cache.db" "$@" 2>"$daemon_folder/log" &
    daemon_pid=$!
    trap stop_private_daemon EXIT
    until "$build/cubek-client" info >/dev/null 2>&1; do
        if ! kill -0 "$daemon_pid" 2>/dev/null; then
            echo "cubekd did not start:" >&2
            cat "$daemon_folder/log" >&2
            exit 1
        fi
        sleep 0.05
    done
}

# If a GPU lacks only NVRTC, the private daemon has warned which wheel suits the driver. This installs that beside the
# daemon, where it looks first, and starts it again.
install_nvrtc_if_wanted() {
    local advice="pip install (--upgrade )?'?(nvidia-cuda-nvrtc[^'\`]*)"
    [[ $(<"$daemon_folder/log") =~ $advice ]] || return 0
    local wheel=${BASH_REMATCH[2]}
    echo "Installing NVIDIA's compiler, $wheel, into $build"
    python_environment .venv --upgrade --target "$build" "$wheel"
    stop_private_daemon
    start_private_daemon "$@"
}
