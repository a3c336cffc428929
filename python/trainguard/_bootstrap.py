"""What every Python process of the job does at start-up. It must cost next to nothing."""

from __future__ import annotations

import os
import sys

from trainguard._core.frameworks import FRAMEWORKS

#: For each module of the job's: our functions, as "module:function", that get it once it has been imported.
# fmt: off
HOOKS = {
    "random": ["_hooks.seeds:hook_random"],
    "numpy.random": ["_hooks.seeds:hook_numpy"],
    "datetime": ["_files.dated_names:hook_datetime"],
    "torch._dynamo": ["_files.dated_names:hook_dynamo"],
    "uuid": ["_files.dated_names:hook_uuid"],
    "torch": ["_hooks.seeds:hook_torch", "_steps.progress:hook_torch", "_resume.awaited:hook_torch",
              "remedies.cudnn:hook_torch", "remedies.loaders:hook_torch", "remedies.compiling:hook_torch",
              "_reproducer:hook_torch", "_follow.hooks:hook_torch", "_core.versions:send"],
    "torch.optim.lr_scheduler": ["_steps.probe:hook_schedulers"],
    "torch.amp.grad_scaler": ["_steps.loss_watch:hook_scaler"],
    "torch.cuda.amp.grad_scaler": ["_steps.loss_watch:hook_scaler"],
    "torch.distributed.distributed_c10d": ["_hooks.process_groups:hook_process_groups"],
    "torch.distributed.launcher.api": ["_hooks.launchers:hook_elastic_launch"],
    "torch.distributed.elastic.multiprocessing.errors": ["_hooks.launchers:hook_elastic_failures"],
    "torch.multiprocessing.spawn": ["_hooks.launchers:hook_spawn"],
    "torch.cuda.graphs": ["_steps.progress:hook_cuda_graphs"],
    "torch._inductor.compile_fx": ["remedies.compiling:hook_inductor"],
    "torch._inductor.output_code": ["_steps.progress:hook_inductor"],
    "torch.utils.data._utils.signal_handling": ["_steps.progress:hook_worker_start"],
    "torch.distributed.elastic.multiprocessing.api": ["_hooks.slurm:hook_launcher"],
    "torch.serialization": ["_hooks.savers:hook_serialization", "remedies.saving:hook_serialization"],
    "torch.jit._serialization": ["_hooks.savers:hook_torchscript"],
    "torch.distributed.checkpoint.filesystem": ["_hooks.distributed_saves:hook_filesystem"],
    "torch.distributed.checkpoint.state_dict_saver": ["_hooks.distributed_saves:hook_saver"],
    "torch.distributed.checkpoint.state_dict": ["_hooks.distributed_saves:hook_state_dict"],
    "safetensors": ["_hooks.savers:hook_safetensors"],
    "wandb.sdk.wandb_init": ["trackers.wandb:hook"],
    "mlflow.tracking._tracking_service.client": ["trackers.mlflow:hook"],
    "tensorboard.summary.writer.event_file_writer": ["trackers.tensorboard:hook"],
    "tensorboardX.event_file_writer": ["trackers.tensorboard:hook"],
    "torch.utils.tensorboard.writer": ["trackers.tensorboard:hook_summary_writer"],
    "tensorboardX.writer": ["trackers.tensorboard:hook_summary_writer"],
    "argparse": ["_source.resume_option:hook_argparse"],
    "click.core": ["_source.resume_option:hook_click"],
    "absl.flags._flagvalues": ["_source.resume_option:hook_absl"],
    "subprocess": ["_hooks.children:hook_subprocess"],
    "shutil": ["_files.folder_view:hook_shutil"],
    "threading": ["_hooks.ending:hook_threading", "_files.ledger:hook_threading",
                  "_hooks.reach:hook_threading"],
    "signal": ["_hooks.reach:hook_signal"],
    "multiprocessing.process": ["_hooks.ending:hook_multiprocessing"],
}
# fmt: on
for _framework in FRAMEWORKS.values():
    HOOKS.update({module: [*hooks, "_core.versions:send"] for module, hooks in _framework.items()})
if sys.platform == "win32":
    HOOKS.update({"tqdm.utils": ["_core.windows:hook_tqdm"], "rich.console": ["_core.windows:hook_rich"]})


def start(attach: bool = True) -> None:
    if "TRAINGUARD_CHANNEL" not in os.environ:
        return
    try:
        if "TRAINGUARD_STANDBY" in os.environ:
            from trainguard import standby

            standby.connect(is_standby=not attach)
        from trainguard._core import ffi, imports, job
        from trainguard._hooks import children, ending

        refusal = attach and ffi.tg_job_attach()
        if refusal:
            raise OSError(refusal.decode(errors="replace"))
        if not ffi.tg_python_find_api():
            raise OSError("this Python does not export its stable ABI")
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=ffi.tg_job_attach)
        ending.install()
        children.install()
        from trainguard._files import inputs, ledger, stages

        inputs.start(is_standby=not attach)
        with job.guarded("follow the job's files"):
            ledger.start()
            if attach:
                stages.begin()
        if sys.platform == "win32":
            from trainguard._core import windows

            windows.install()
        if any(name.startswith("fence-") for name in job.remedies()):
            with job.guarded("hold the fence"):
                from trainguard.remedies import fence

                fence.install()
        if attach:
            share_folder()
        sys.meta_path.insert(0, imports.Finder(HOOKS))
        for name in HOOKS.keys() & sys.modules.keys():  # a .pth file got there first
            imports.run_hooks(sys.modules[name], HOOKS[name])
        if attach and "TRAINGUARD_STANDBY" in os.environ:
            from trainguard.standby import record

            record.start()
    except Exception as error:
        print(f"trainguard: cannot watch process {os.getpid()} from inside: {error}", file=sys.stderr)
        del os.environ["TRAINGUARD_CHANNEL"]  # its children would only say the same


def share_folder() -> None:
    """With --dir, the run folder may be the job's too."""
    from trainguard._core import job

    if "/.trainguard/" not in job.run_folder().replace(os.sep, "/"):
        from trainguard._files import folder_view

        folder_view.install()
