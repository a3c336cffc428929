#!/bin/bash
# sbatch task-per-gpu.sbatch, for Lightning's Trainer(devices=4, num_nodes=2). One trainguard a GPU.
#SBATCH --time=4:00:00
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=USR1@300

# --nodes makes the tasks one run. Leave it out for a sweep of independent tasks.
srun trainguard run --nodes "$SLURM_NTASKS" -- python train.py
