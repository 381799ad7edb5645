"""Published weights for timm encoders: all of them, or an error."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import PretrainedCfg, adapt_input_conv
from torch import Tensor, nn

from egodepth.errors import UserError, unknown

WEIGHTS_FILE = "model.safetensors"


def timm_config(name: str) -> PretrainedCfg:
    """What timm's own registry says of `name`.

    timm also takes names such as `hf-hub:...` and `local-dir:...`, for which it downloads or reads files. A model
    file names its encoder, so every name passes through here first.
    """
    tagged = timm.list_pretrained()
    if name not in tagged and name not in timm.list_models():
        error = unknown("timm encoder", name, tagged)
        raise error if len(str(error)) < 500 else UserError(f"Unknown timm encoder {name!r}. Try 'resnet18.tv_in1k'.")
    return timm.get_pretrained_cfg(name) or PretrainedCfg()


def load_pretrained(module: nn.Module, timm_name: str, weights: Path | None, setting: str = "weights") -> None:
    """Fills every tensor of `module`, a timm model or a part of one, from the file `weights` or else from the hub."""
    path = weights or _download(timm_name, setting)
    cure = f"Set networks.{setting} to the {WEIGHTS_FILE} of timm's {timm_name}."
    try:
        published = {_plain(key): value for key, value in load_file(path.expanduser()).items()}
    except (OSError, SafetensorError) as error:
        raise UserError(f"Can't read {path} as a safetensors file: {error}. {cure}") from error
    state = {}
    for key, own in module.state_dict().items():
        value = published.get(_plain(key), own if key.endswith("num_batches_tracked") else None)
        if value is not None:
            takes_a_pair = own.ndim == value.ndim == 4 and (value.shape[1], own.shape[1]) == (3, 6)
            state[key] = adapt_input_conv(6, value) if takes_a_pair else value
    if faults := mismatches(module.state_dict(), state):
        raise UserError(f"{path} does not hold the weights of {timm_name}: {faults}. {cure}")
    module.load_state_dict(state)


def mismatches(wanted: Mapping[str, Tensor], found: Mapping[str, Tensor]) -> str:
    """Names the keys in which two sets of weights differ. Empty if they match."""
    faults = {
        "missing keys": wanted.keys() - found.keys(),
        "extra keys": found.keys() - wanted.keys(),
        "keys of the wrong shape": {
            key for key in wanted.keys() & found.keys() if wanted[key].shape != found[key].shape
        },
    }
    return "; ".join(f"{kind} {_some(keys)}" for kind, keys in faults.items() if keys)


def _some(keys: Iterable[str], most: int = 8) -> str:
    names = sorted(keys)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _plain(key: str) -> str:
    """timm's feature extractors wrap a model, or flatten `stages.0` into `stages_0`."""
    return key.removeprefix("model.").replace("_", ".")


def _download(name: str, setting: str) -> Path:
    repository = timm_config(name).hf_hub_id
    cure = f"name a local copy with --set networks.{setting}=FILE"
    if not repository:
        raise UserError(f"timm publishes no weights for {name}. Choose another encoder, or {cure}.")
    try:
        return Path(hf_hub_download(repository, WEIGHTS_FILE))
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's and the system's.
        raise UserError(
            f"Can't download the pretrained weights of {name} ({type(error).__name__}). Connect to the internet, or "
            f"fetch https://huggingface.co/{repository}/resolve/main/{WEIGHTS_FILE} elsewhere and {cure}."
        ) from error
