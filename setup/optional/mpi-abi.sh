#!/usr/bin/env bash
# Installs MPICH 5, which has MPI's standard binary interface, where the tests look for it.
set -euo pipefail
cd "$(dirname "$0")/../.."

folder=$PWD/target/mpi-abi
if [ ! -e "$folder/bin/mpicc_abi" ]; then
  .venv/bin/pip install --quiet --ignore-installed --prefix "$folder" mpich==5.0.2
fi
