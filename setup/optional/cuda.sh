#!/usr/bin/env bash
# Installs nvcc for the tests of NVIDIA builds, under NVIDIA's own licence.
set -euo pipefail

folder=${XDG_DATA_HOME:-$HOME/.local/share}/haloscope/cuda
if [ -x "$folder/bin/nvcc" ]; then
  exit 0
fi
"$(dirname "$0")/../conda" create -y -p "$folder" --override-channels -c conda-forge \
  cuda-version=13.0 cuda-nvcc-impl cuda-cuobjdump
