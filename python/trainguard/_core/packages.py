"""What we take for granted of well-known packages. Any other package is treated as the script's own code."""

from __future__ import annotations

import functools
import os
import sys

from trainguard._core import paths
from trainguard._core.frameworks import FRAMEWORKS


def _prefixes(names: str) -> tuple[str, ...]:
    return tuple(f"{name}." for name in names.split())


#: Their loops are not the training's: they compute a step, have an adapter, or run one training after
#: another.
_UNFOLLOWED = _prefixes(
    " ".join(FRAMEWORKS)
    + """ trainguard torch accelerate deepspeed lightning_fabric optuna hyperopt ray hydra sklearn joblib
    wandb click typer fire absl pytest _pytest pluggy IPython ipykernel debugpy coverage"""
)

#: Their objects show or record the training, or speed it up, and hold nothing that it depends on.
_SINKS = _prefixes(
    """trainguard logging warnings typing typing_extensions abc _abc __future__ importlib _frozen_importlib
    _frozen_importlib_external tempfile cProfile pdb colorama termcolor rich loguru absl.logging
    matplotlib seaborn visdom tensorboard tensorboardX torch.utils.tensorboard wandb mlflow comet_ml clearml
    neptune aim swanlab trackio psutil pynvml huggingface_hub filelock triton
    torch._dynamo torch._inductor torch._functorch torch._ops torch._guards torch._subclasses torch.fx
    torch.library torch.profiler torch.autograd.profiler torch._C._dynamo torch._C._distributed_c10d
    torch.distributed.distributed_c10d torch.distributed.device_mesh torch.cuda.streams torch.cuda.graphs
    torch.backends"""
)

#: Their objects do not change once they are made, or only by caching.
_CONSTANTS = _prefixes("tokenizers sentencepiece tiktoken pyarrow regex re safetensors jinja2")

#: Their objects stand for something outside this process, or for work that goes on beside the loop.
_OUTSIDE = _prefixes(
    "multiprocessing threading queue _queue concurrent asyncio subprocess socket ssl selectors ctypes sqlite3"
)

#: Their objects keep caches that are not worth walking, and pickle whole.
_PICKLED = _prefixes("pandas polars PIL")

#: Their modules' variables hold settings and caches, but no state of a training.
_TRUSTED = (
    _SINKS
    + _CONSTANTS
    + _PICKLED
    + _UNFOLLOWED
    + _prefixes(
        """numpy scipy numba skimage cv2 h5py yaml tqdm packaging pkg_resources setuptools requests urllib3
        fsspec
    sympy networkx pydantic attr attrs omegaconf einops six optree ml_dtypes google dill cloudpickle xxhash
    torchvision torchaudio torchdata torchmetrics timm diffusers datasets evaluate peft trl bitsandbytes
    flash_attn xformers apex torch_geometric torch_scatter torch_sparse albumentations kornia librosa
    soundfile pycocotools pygame mujoco tensorflow jax git"""
    )
)


def _is_in(module: object, prefixes: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(prefixes)


@functools.cache
def _origin(module: str) -> str:
    """Return "standard", "script" or "installed". A script's module may have a well-known name."""
    top = module.partition(".")[0]
    names = getattr(sys.modules.get(top), "__dict__", {})
    path = names.get("__file__") or os.path.join(next(iter(names.get("__path__", ())), ""), "")
    if top in ("__main__", "__mp_main__") or (
        top not in _STANDARD and (paths.is_script(path) if path else not names)
    ):
        return "script"
    return "installed" if paths.is_installed(path) or top == "trainguard" else "standard"


# On Windows, Python's extension modules lie beside its library, and a checkout of PyTorch is no script.
_STANDARD = {*getattr(sys, "stdlib_module_names", ()), "torch"}


def _is_listed(module: object, prefixes: tuple[str, ...]) -> bool:
    return _is_in(module, prefixes) and _origin(str(module)) != "script"


def is_script(module: object) -> bool:
    return _origin(str(module)) == "script"


@functools.cache
def is_trusted(module: object) -> bool:
    return _origin(str(module)) == "standard" or _is_listed(module, _TRUSTED)


@functools.cache
def is_followed(module: object) -> bool:
    """Whether a loop in this module can be the training's. Code that belongs to no module can."""
    if module not in sys.modules:
        return not _is_in(module, ("trainguard.",))
    return _origin(str(module)) != "standard" and not _is_listed(module, _UNFOLLOWED)


is_sink = functools.partial(_is_listed, prefixes=_SINKS)
is_constant = functools.partial(_is_listed, prefixes=_CONSTANTS)
is_outside = functools.partial(_is_listed, prefixes=_OUTSIDE)
is_pickled = functools.partial(_is_listed, prefixes=_PICKLED)
