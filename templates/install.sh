#!/bin/sh
# Installs streetveil and the dependencies of uv.lock into the `python` on the PATH. All three Dockerfiles run it.
#
#   templates/install.sh web,gpu
set -eu
extras=${1:?give the extras, such as web,gpu}
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python -m venv "$scratch"
"$scratch/bin/pip" install --quiet --no-cache-dir uv
UV_PROJECT_ENVIRONMENT=$(python -c 'import sys; print(sys.prefix)')
export UV_PROJECT_ENVIRONMENT
# --inexact keeps pip, which Beam's container entry point needs.
# shellcheck disable=SC2046
"$scratch/bin/uv" sync --locked --inexact --no-editable --no-default-groups --no-cache --compile-bytecode \
    $(echo "$extras" | sed 's/^/--extra=/; s/,/ --extra=/g')
