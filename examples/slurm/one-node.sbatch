#!/bin/bash
# sbatch one-node.sbatch. It saves and requeues itself until the run has finished; scancel ends it for good.
#SBATCH --time=4:00:00
#SBATCH --gpus=1
#SBATCH --requeue
#SBATCH --open-mode=append
# B: sends the warning to this script, which exec replaces with trainguard.
#SBATCH --signal=B:USR1@300

exec trainguard run -- python train.py
