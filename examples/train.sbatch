#!/bin/bash
# One run on four GPUs, which saves before its time is up and then queues itself again:
#   sbatch examples/train.sbatch runs/a
#SBATCH --job-name=corrdis
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR2@120
#SBATCH --requeue
#SBATCH --open-mode=append

folder=${1:?give the folder of the run}

srun corrdis fit --config paper_a --config multi_gpu --trainer.devices 4 \
    --trainer.default_root_dir "$folder" --ckpt_path last
status=$?

# 128 + SIGUSR2: the run was stopped by the warning above, and has saved.
if ((status == 140)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
