"""Any MODEL folder as a `Predictor`. Only a model that needs torch imports it."""

from pathlib import Path

from safetensors import SafetensorError

from sarto.configs.errors import InputError
from sarto.jobs.models.ensemble import EnsembleModel, member_folders
from sarto.jobs.models.folder import Predictor, read_model_info


def load_predictor(folder: Path, gpu: bool | None = None) -> Predictor:
    """`gpu=None` uses a GPU if there is one. With `True`, a network that finds none fails."""
    info = read_model_info(folder)
    if info.model == "ensemble":
        members, weights = zip(*member_folders(folder), strict=True)
        return EnsembleModel(info, [load_predictor(member, gpu) for member in members], weights)
    try:
        if info.model == "linear":
            from sarto.jobs.models.linear import load_linear

            return load_linear(folder)
        import torch

        from sarto.jobs.models.network.predictor import load_network_predictor

        return load_network_predictor(folder, torch.cuda.is_available() if gpu is None else gpu)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"the model {folder} cannot be loaded: {error}\nCopy it again, or run its recipe to redo it."
        ) from error
