# shellcheck shell=bash
# Shared by the other scripts: installs what a fresh machine lacks, saying what that is.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 2
gradprobe="${CARGO_TARGET_DIR:-target}/debug/gradprobe"
# Mesa complains on every start without it.
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}"

# install_packages WHY PACKAGE...
install_packages() {
    local why=$1 as_root=()
    shift
    echo "$why: installing $* with apt-get." >&2
    if [ "$(id -u)" -ne 0 ]; then as_root=(sudo); fi
    if ! { "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"; }; then
        echo "That failed. Install these Debian packages, or your system's equivalents, and run this again: $*" >&2
        exit 2
    fi
}

ensure_linker() {
    command -v cc >/dev/null || install_packages "Rust needs a C linker" gcc libc6-dev
}

ensure_glslc() {
    command -v glslc >/dev/null || install_packages "GLSL shaders are compiled by glslc" glslc
}

# Needs the command to be built.
ensure_adapter() {
    if [[ "$("$gradprobe" doctor 2>&1)" == *"no GPU adapter was found"* ]]; then
        install_packages "There is no GPU adapter, so lavapipe will stand in" mesa-vulkan-drivers libvulkan1
    fi
}
