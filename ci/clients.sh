#!/usr/bin/env bash
# Runs other projects, unchanged, on Keel's pathfinder, bindings and core. Needs a GPU, and three folders:
#   KEEL_SITE                Keel's wheels, installed
#   KEEL_PEER_PYTHONPATH     NVIDIA's cuda-bindings, cuda-core and cuda-pathfinder
#   KEEL_CLIENTS_PYTHONPATH  the packages of ci/bundle/clients.txt
set -euo pipefail
exec python3 "$(dirname "$0")/clients/run_clients.py" "$@"
