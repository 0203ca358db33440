#!/usr/bin/env bash
# Makes the toolchain of environment.yml where the tests look for it: 2.3 GB.
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=$PWD/target/conda
cmp -s environment.yml "$folder/environment.yml" && exit 0
rm -rf "$folder"
setup/conda env create --quiet --yes --prefix "$folder" --file environment.yml
cp environment.yml "$folder"
