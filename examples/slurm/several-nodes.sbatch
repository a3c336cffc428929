#!/bin/bash
# sbatch several-nodes.sbatch, from a folder that all nodes share. One trainguard and one torchrun a node.
#SBATCH --time=4:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --requeue
#SBATCH --open-mode=append
# No B: here, so that the warning goes to srun's tasks.
#SBATCH --signal=USR1@300

first=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" trainguard run -- \
    torchrun --nnodes "$SLURM_NTASKS" --nproc-per-node auto \
    --rdzv-backend c10d --rdzv-endpoint "$first:29500" --rdzv-id "$SLURM_JOB_ID" train.py
