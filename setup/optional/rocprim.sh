#!/usr/bin/env bash
# Unpacks Debian's rocPRIM where the virtual GPU finds it. Installing it would bring in ROCm's runtime.
set -euo pipefail

folder=${XDG_DATA_HOME:-$HOME/.local/share}/haloscope/libraries/include
if [ -d "$folder/rocprim" ]; then
  exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache "$folder"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download librocprim-dev
dpkg -x librocprim-dev*.deb .
mv usr/include/rocprim "$folder"
