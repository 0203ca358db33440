#!/usr/bin/env bash
# Unpacks Debian's ROCm for the tests of AMD builds: hipcc, headers, device libraries and runtime.
# It is not installed, because the other tests must show that the virtual GPU needs none of it.
set -euo pipefail

folder=${XDG_DATA_HOME:-$HOME/.local/share}/haloscope/rocm
if [ -x "$folder/bin/hipcc" ]; then
  exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" download hipcc libamdhip64-dev libamdhip64-5 libhsa-runtime64-1 libhsakmt1 rocm-device-libs lld-19
for package in *.deb; do
  dpkg -x "$package" .
done

# The layout of AMD's own packages, with clang 19 as the compiler.
mkdir -p tree/llvm/bin
mv usr/{bin,include,share} tree
mv usr/lib/*-linux-gnu tree/lib
mv tree/lib/amdgcn tree
rm tree/bin/*-19
mv usr/lib/llvm-19/bin/{lld,ld.lld} tree/bin
cp tree/share/hip/version tree/bin/.hipVersion
for name in clang clang++; do
  ln -s "/usr/lib/llvm-19/bin/$name" "tree/llvm/bin/$name"
  ln -s "$name" "tree/llvm/bin/$name-15" # What Debian's hipcc calls it.
done
mkdir -p "$(dirname "$folder")"
mv tree "$folder"
