#!/usr/bin/env bash
# Installs Intel's DPC++ for SYCL where Haloscope looks for it: 3.4 GB, under Intel's own licence.
set -euo pipefail

folder=${XDG_DATA_HOME:-$HOME/.local/share}/haloscope/dpcpp
if command -v icpx >/dev/null || [ -x "$folder/bin/icpx" ]; then
  exit 0
fi
"$(dirname "$0")/../conda" create -y -p "$folder" --override-channels -c conda-forge \
  dpcpp_linux-64=2025.3 intel-sycl-rt=2025.3 intel-opencl-rt=2025.3
