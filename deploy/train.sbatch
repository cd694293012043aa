#!/usr/bin/env bash
# sbatch [SBATCH OPTIONS] deploy/train.sbatch --config paper/fmp-mnist [OPTIONS OF fit]
# sbatch --array=0-14 [SBATCH OPTIONS] deploy/train.sbatch sweep --config sweeps/pooling [OPTIONS OF sweep]
#
# Trains until the run is finished, over as many time limits as it takes. An array's index is the seed,
# or the number of a sweep's run.
#   PYTHON        the interpreter (default: .venv/bin/python)
#   IMAGE         an Apptainer image to run instead
#   MAX_REQUEUES  when to give up (default: 50)
#
#SBATCH --job-name=fit
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

job=${SLURM_JOB_ID:?submit this script with sbatch}
command=fit element=--seed_everything
if [[ ${1:-} == sweep ]]; then
    command=sweep element=--index
    : "${SLURM_ARRAY_TASK_ID:?submit a sweep with --array}"
    shift
fi
options=(--trainer.devices "$SLURM_NTASKS_PER_NODE" --trainer.num_nodes "$SLURM_JOB_NUM_NODES")
if [[ -n ${SLURM_ARRAY_TASK_ID:-} ]]; then
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID # one element's SLURM_JOB_ID also names the whole array
    options+=("$element" "$SLURM_ARRAY_TASK_ID")
fi

python=("${PYTHON:-.venv/bin/python}")
if [[ -n ${IMAGE:-} ]]; then
    python=(apptainer exec --nv --bind "$PWD" "$IMAGE" python)
fi
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$SLURM_CPUS_PER_TASK} PYTHONUNBUFFERED=1

# Bash runs a trap at once only while it is in `wait`. srun passes the signal on to every task.
warned=false
trap 'warned=true; kill -USR1 $! 2>/dev/null || true' USR1
srun --kill-on-bad-exit --cpus-per-task "$SLURM_CPUS_PER_TASK" "${python[@]}" -m app "$command" "$@" "${options[@]}" &

while kill -0 $! 2>/dev/null; do
    wait $! || true # the signal ends a `wait` early, while the tasks are still saving
done
status=0
wait $! || status=$?

if $warned && ((status != 0)); then
    if ((${SLURM_RESTART_COUNT:-0} < ${MAX_REQUEUES:-50})); then
        echo "Requeueing job $job" >&2
        exec scontrol requeue "$job"
    fi
    echo "Unfinished after ${SLURM_RESTART_COUNT:-0} requeues. Submit the same command to continue." >&2
fi
exit "$status"
