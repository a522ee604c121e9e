#!/bin/sh
# Writes the Python code for records.proto into the folder given, or beside it.
set -eu
here=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# The import path decides the module name that pickled records carry.
python -m grpc_tools.protoc "-Istreetveil/protos=$here" --python_out="$scratch" --pyi_out="$scratch" \
    streetveil/protos/records.proto
cp "$scratch"/streetveil/protos/records_pb2.py* "${1:-$here}"
