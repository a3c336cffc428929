"""The one list of the frameworks that have an adapter. To add one, write its adapter and add a row."""

#: For each framework's package: the modules to hook once the job has imported them, as in `_bootstrap.HOOKS`.
FRAMEWORKS = {
    "ultralytics": {
        "ultralytics.engine.trainer": [
            "remedies.streaming:hook_ultralytics",
            "adapters.ultralytics.training:hook",
        ],
    },
    "lightning": {
        "lightning.pytorch.trainer.trainer": ["adapters.lightning.training:hook"],
        "lightning.fabric.strategies.launchers.subprocess_script": ["_hooks.launchers:hook_lightning"],
    },
    "pytorch_lightning": {
        "pytorch_lightning.trainer.trainer": ["adapters.lightning.training:hook"],
        "lightning_fabric.strategies.launchers.subprocess_script": ["_hooks.launchers:hook_lightning"],
    },
    "transformers": {"transformers.trainer": ["adapters.transformers.training:hook"]},
}
