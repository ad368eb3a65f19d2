#!/usr/bin/env bash
# sbatch [SBATCH_OPTION]... holdfast.sbatch JOB DIR [TRAIN_OPTION]...
#
# Trains for as many time limits as it takes: shortly before each, it saves and requeues itself.
# DIR must be on storage that all nodes share, and holdfast in the PATH.
#
#SBATCH --job-name=holdfast
#SBATCH --ntasks=4
#SBATCH --time=4:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# For this script alone, that many seconds before the limit. Leave time to write a checkpoint.
#SBATCH --signal=B:USR1@180
set -u

most_requeues=100
job=${1:?name the job file}
dir=${2:?name the model directory}

# A trial has a folder of its own.
previous=
for word in "${@:3}"; do
  [[ $previous != --trial ]] || word=--trial=$word
  [[ $word != --trial=* || ${dir%/} == */"${word#*=}" ]] || dir=${dir%/}/${word#*=}
  previous=$word
done

out_of_time=false
trap 'out_of_time=true' USR1

# The job outlives any task, so Slurm must not end it for one. A task has several
# processes, which one core would hold back.
srun --kill-on-bad-exit=0 --wait=0 --cpu-bind=none \
  holdfast train "$job" --model-dir "$dir" "${@:3}" &
step=$!

# A signal cuts `wait` short. A job that is only starting may have to be asked again.
while kill -0 "$step" 2>/dev/null; do
  if $out_of_time; then
    holdfast stop "$dir"
    sleep 1
  else
    wait "$step"
  fi
done
wait "$step"
status=$?

# srun returns the highest status of any task, also of one that the job did without.
if ((status > 128)); then
  case $(holdfast status "$dir" 2>/dev/null) in
    finished*) status=0 ;;
    failed*) status=1 ;;
  esac
fi

# Any other stop was somebody's wish, and a failure would only happen again.
if $out_of_time && ((status > 128 && ${SLURM_RESTART_COUNT:-0} < most_requeues)); then
  echo "the time limit is near: requeueing job $SLURM_JOB_ID"
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
