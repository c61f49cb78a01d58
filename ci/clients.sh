#!/usr/bin/env bash
# Runs other projects, unchanged, on Keel's pathfinder, bindings and core. Needs a GPU, and three folders:
#   KEEL_SITE                Keel's wheels, installed
#   KEEL_PEER_PYTHONPATH     NVIDIA's cuda-bindings, cuda-core and cuda-pathfinder
#   KEEL_CLIENTS_PYTHONPATH  the packages of ci/bundle/clients.txt
# CuPy 14.3 and numba-cuda-mlir are too large for the bundle. Their tests run where they are installed, or are in
# the folder KEEL_LARGE_CLIENTS.
set -euo pipefail
exec "${PYTHON:-python3}" "$(dirname "$0")/clients/run_clients.py" "$@"
