#!/usr/bin/env bash
# Installs nvcc for the tests of NVIDIA builds, under NVIDIA's own licence.
set -euo pipefail

folder=${XDG_DATA_HOME:-$HOME/.local/share}/haloscope/cuda
if [ -x "$folder/bin/nvcc" ]; then
  exit 0
fi
if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "CUDA comes from conda-forge. Install micromamba, mamba or conda, and run this again." >&2
  exit 1
fi
"$conda" create -y -p "$folder" --override-channels -c conda-forge \
  cuda-version=13.0 cuda-nvcc-impl cuda-cuobjdump
