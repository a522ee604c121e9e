#!/usr/bin/env bash
#SBATCH --job-name=streetveil-screen
#SBATCH --cpus-per-task=8
#SBATCH --mem=12G
#SBATCH --time=12:00:00
#SBATCH --requeue
#
# Screens an archive as a job array, and triages it once every shard is done. Submitting it again resumes it.
#
#   templates/screen.slurm 16 /data/archive /scratch/results --exclude TW07-CT05
#
# Give the account and partition in SBATCH_ACCOUNT and SBATCH_PARTITION. `streetveil` must be on the PATH.
set -euo pipefail
if (($# < 3)); then
    echo "usage: $0 SHARDS ARCHIVE RESULTS [options of streetveil screen]" >&2
    exit 2
fi
shards=$1 archive=$2 results=$3

case ${STREETVEIL_STEP:-submit} in
submit)
    array=$(STREETVEIL_STEP=shard sbatch --parsable --export=ALL --array="1-$shards" "$0" "$@")
    # After any ending, so that a missing shard is named, and the job does not wait for ever.
    STREETVEIL_STEP=merge sbatch --export=ALL --dependency="afterany:${array%%;*}" "$0" "$@"
    ;;
shard) exec streetveil screen "$archive" -o "$results" --shard "$SLURM_ARRAY_TASK_ID/$shards" "${@:4}" ;;
merge) exec streetveil screen "$archive" -o "$results" --merge "$shards" "${@:4}" ;;
esac
