#!/usr/bin/env bash
# Builds and pushes the image, and writes the three Flex templates. For GPU workers, set EXTRAS=dataflow,gpu.
#
#   templates/dataflow/build.sh REGION-docker.pkg.dev/PROJECT/REPOSITORY/streetveil:1 gs://BUCKET/templates
set -euo pipefail
image=${1:?give the image} folder=${2:?give the gs:// folder for the templates}
cd "$(dirname "$0")/../.."
beam_version=$(grep -A1 '^name = "apache-beam"' uv.lock | sed -n 's/^version = "\(.*\)".*/\1/p')
# Dataflow's workers are x86-64, whatever this machine is.
docker build --platform linux/amd64 --file templates/dataflow/Dockerfile --tag "$image" \
    --build-arg "BEAM=$beam_version" --build-arg "EXTRAS=${EXTRAS:-dataflow}" .
docker push "$image"
for job in redact screen backfill; do
    gcloud dataflow flex-template build "$folder/$job.json" --image "$image" --sdk-language PYTHON \
        --metadata-file "templates/dataflow/$job/metadata.json"
done
