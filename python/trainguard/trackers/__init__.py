"""Make a run in W&B, MLflow or TensorBoard go on as one across attempts (docs/reference/resuming.md).

`runs` finds the run that an earlier attempt opened, and `entries` tells which entries it already has. Each
tracker's module hooks the lowest point that all ways into its library share.
"""
