#!/usr/bin/env bash
# Fetches what Rust cells and %%mpi need, so that they work with no network afterwards.
set -euo pipefail

# evcxr works out the types of variables from the source of the standard library.
version=$(rustc --version | cut -d' ' -f2)
library=lib/rustlib/src/rust/library
own=$HOME/.local/share/haloscope/rust-src-$version
if [ ! -d "${RUST_SRC_PATH:-$(rustc --print sysroot)/$library}/core" ] && [ ! -d "$own/$library/core" ]; then
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$own" --channel conda-forge "rust-src=$version"
    else
        rustup component add rust-src
    fi
fi

project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
cp -r kernel/rust/protocol/kit/. "$project"
cat >>"$project/Cargo.toml" <<'END'
[dependencies.hip-sys]
version = "0.1"

[dependencies.mpi]
version = "0.8"
features = ["derive"]
END
cargo fetch --quiet --manifest-path "$project/Cargo.toml"
