#!/usr/bin/env bash
# What the scripts in this folder share: the pinned versions, the targets and the cache.
# shellcheck disable=SC2034

name=pulumi-resource-kubernetes

rust_version=1.95.0
zig_version=0.15.2
zigbuild_version=0.24.0
go_version=1.26.8
helm_version=3.20.2
kustomize_version=5.8.1

# Pulumi's names, which are also Go's.
all_targets=(linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64 windows-arm64)
own_target=linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${TESTBED_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/pulumi-kubernetes-rs}")
toolchain=$cache/rust-$rust_version-zig-$zig_version-zigbuild-$zigbuild_version

fail() {
    echo "error: $*" >&2
    exit 1
}

rust_target() {
    case $1 in
    linux-amd64) echo x86_64-unknown-linux-musl ;;
    linux-arm64) echo aarch64-unknown-linux-musl ;;
    darwin-amd64) echo x86_64-apple-darwin ;;
    darwin-arm64) echo aarch64-apple-darwin ;;
    windows-amd64) echo x86_64-pc-windows-gnullvm ;;
    windows-arm64) echo aarch64-pc-windows-gnullvm ;;
    *) fail "$1 is not a target. The targets are: ${all_targets[*]}" ;;
    esac
}

# Usage: file_name PROGRAM TARGET
file_name() {
    if [[ $2 == windows-* ]]; then echo "$1.exe"; else echo "$1"; fi
}

# Builds the plugin that an archive for a target has, and prints its path.
build_plugin() {
    "$root/scripts/packaging/cargo" "$1" zigbuild --release --target-dir "$root/target/cross" >&2
    echo "$root/target/cross/$(rust_target "$1")/release/$(file_name "$name" "$1")"
}

# Runs a command that fills a folder, unless it has succeeded before. Others wait meanwhile.
# Usage: once FOLDER COMMAND...
once() (
    mkdir -p "$(dirname "$1")"
    exec 9>"$1.lock"
    flock 9
    if [[ ! -e $1/.installed ]]; then
        echo "installing $1" >&2
        rm -rf "$1"
        "${@:2}" >&2
        touch "$1/.installed"
    fi
)

# Prints "NAME FOLDER" for each crate that is in a target's plugin, but for our own.
crates() {
    local crate number folders
    cargo tree --locked --quiet --manifest-path "$root/Cargo.toml" --package "$name" --target "$(rust_target "$1")" \
        --edges normal,no-proc-macro --prefix none | sed -n 's/^\([^ ]*\) v\([^ ]*\)$/\1 \2/p' | sort -u |
        while read -r crate number; do
            folders=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-$number")
            echo "$crate ${folders[0]}"
        done
}

# Reads lines of "NAME FOLDER", and prints the licences and notices at the top of each folder.
licences() {
    local library folder file
    while read -r library folder; do
        while read -r file; do
            printf '==== %s: %s ====\n\n%s\n\n' "$library" "${file##*/}" "$(cat "$file")"
        done < <(find "$folder" -maxdepth 1 -type f -iregex '.*/\(licen[cs]e\|copying\|copyright\|notice\)[^/]*' ! -name '*.go' | sort)
    done
}
