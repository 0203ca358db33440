#!/usr/bin/env bash
# Makes the toolchain of environment.yml where the tests look for it: 2.3 GB.
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=$PWD/target/conda
cmp -s environment.yml "$folder/environment.yml" && exit 0
if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "Install micromamba, mamba or conda, and run this again." >&2
  exit 1
fi
rm -rf "$folder"
"$conda" env create --quiet --yes --prefix "$folder" --file environment.yml
cp environment.yml "$folder"
