#!/usr/bin/env bash
# Makes the Cloud Scheduler job that launches a template every night. Fill in the capitals of nightly.json first.
#
#   templates/dataflow/schedule.sh PROJECT REGION LAUNCHER@PROJECT.iam.gserviceaccount.com
set -euo pipefail
project=${1:?give the project} region=${2:?give the region} account=${3:?give the service account}
gcloud scheduler jobs create http streetveil-backfill --project "$project" --location "$region" \
    --schedule "0 2 * * *" --time-zone Etc/UTC --http-method post --headers Content-Type=application/json \
    --uri "https://dataflow.googleapis.com/v1b3/projects/$project/locations/$region/flexTemplates:launch" \
    --message-body-from-file "$(dirname "$0")/nightly.json" --oauth-service-account-email "$account"
