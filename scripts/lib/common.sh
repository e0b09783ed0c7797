# shellcheck shell=bash
# What every script shares: where things are, and how what is missing gets installed. All messages go to stderr.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/ironwake

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    return 1
}

# Prints the comment that opens the running script, and exits with the given code.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 == 0 ? 1 : 2))
    exit "$1"
}

# Prints the Debian packages that scripts/lib/packages.txt lists for the given purposes.
packages_for() {
    local purpose
    for purpose; do
        sed -n "s/^$purpose: *//p" "$ROOT/scripts/lib/packages.txt"
    done | xargs -n 1 | sort -u
}

# Installs what the given purposes lack. Without apt it can only name the packages, and lets the caller try.
need_packages() {
    local wanted missing as_root=()
    mapfile -t wanted < <(packages_for "$@")
    if ! command -v apt-get >/dev/null; then
        say "there is no apt-get here; this needs your system's equivalents of these Debian packages: ${wanted[*]}"
        return
    fi
    mapfile -t missing < <(comm -23 <(printf '%s\n' "${wanted[@]}") \
        <(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort -u))
    ((${#missing[@]} > 0)) || return 0
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null || ! sudo true; then
            die "packages are missing. As root, run: apt-get update && apt-get install ${missing[*]}"
        fi
        as_root=(sudo)
    fi
    say "installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    quietly "${apt[@]}" update || say "could not update every package list; trying with the lists as they are"
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}" || die "could not install ${missing[*]}"
}

# cached NAME RECIPE_FILE FUNCTION: sets CACHED to a directory that FUNCTION has filled, once for each recipe.
cached() {
    CACHED=$CACHE/$1-$(sha256sum <"$2" | cut -c 1-12)
    [[ ! -e $CACHED/.complete ]] || return 0
    mkdir -p "$CACHE"
    (
        flock 8
        if [[ ! -e $CACHED/.complete ]]; then
            rm -rf "$CACHED"
            "$3" "$CACHED" "$2" >&2
            touch "$CACHED/.complete"
        fi
    ) 8>"$CACHED.lock"
}

install_python_tools() {
    say "installing the Python tools in $1"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --requirement "$2"
}

# Puts the pinned Python tools first on PATH.
need_python_tools() {
    need_packages python
    cached python "$ROOT/scripts/lib/requirements.txt" install_python_tools
    export PATH=$CACHED/bin:$PATH
}

# build_in DIRECTORY TARGET [CMAKE_OPTION...]
build_in() {
    local directory=$ROOT/$1 target=$2
    shift 2
    CMAKE_GENERATOR=Ninja cmake -S "$ROOT" -B "$directory" "$@" >/dev/null
    say "building ${directory##*/}/"
    if [[ -t 2 ]]; then
        cmake --build "$directory" --target "$target" --parallel "$(nproc)" >&2
    else
        cmake --build "$directory" --target "$target" --parallel "$(nproc)" | sed '/^\[[0-9/]*\] /d; /^ninja: no work/d' >&2
    fi
}

# Starts servers of the script's own, exports QUEUE and TARGET, and removes the servers when the script ends.
start_private_services() {
    local lines
    IRONWAKE_SERVICES_DIR=$(mktemp -d /var/tmp/ironwake-services.XXXXXX)
    export IRONWAKE_SERVICES_DIR
    trap '"$ROOT/scripts/services" destroy' EXIT
    lines=$("$ROOT/scripts/services" start)
    QUEUE=$(sed -n 's/^QUEUE=//p' <<<"$lines")
    TARGET=$(sed -n 's/^TARGET=//p' <<<"$lines")
    export QUEUE TARGET
}
