#!/bin/bash
# One run on four GPUs, which saves before its time is up and then queues itself again:
#   sbatch examples/train.sbatch runs/a --config paper_a
#SBATCH --job-name=corrdis
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR2@120
#SBATCH --requeue
#SBATCH --open-mode=append

folder=${1:?give the folder of the run, then the flags of corrdis fit}
shift
(($#)) || set -- --config paper_a
set -- "$@" --trainer.default_root_dir "$folder"
if [[ -f $folder/checkpoints/last.ckpt ]]; then
    set -- --ckpt_path "$folder/checkpoints/last.ckpt"
fi

srun --kill-on-bad-exit corrdis fit "$@" \
    --trainer.devices "$SLURM_NTASKS_PER_NODE" --trainer.num_nodes "$SLURM_NNODES"
status=$?

# 128 + SIGUSR2: the run was stopped by the warning above, and has saved.
if ((status == 140)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
