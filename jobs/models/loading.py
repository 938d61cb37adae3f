"""Any MODEL folder as a `Predictor`. Only a model that needs torch imports it."""

from pathlib import Path

from safetensors import SafetensorError

from sarto.configs.errors import InputError
from sarto.jobs.models.ensemble import EnsembleModel, member_folders
from sarto.jobs.models.folder import ONNX_RECORD, Predictor, model_at, read_model_info
from sarto.jobs.models.stacking import CalibratedModel


def load_predictor(folder: Path, gpu: bool | None = None) -> Predictor:
    """`gpu=None` uses a GPU if there is one. With `True`, a network that finds none fails.

    Linear and ONNX models always run on the CPU.
    """
    model = _load(model_at(folder), gpu)
    return model if model.info.temperature == 1 else CalibratedModel(model)


def _load(folder: Path, gpu: bool | None) -> Predictor:
    info = read_model_info(folder)
    if info.model == "ensemble":
        members, weights = zip(*member_folders(folder), strict=True)
        return EnsembleModel(info, [load_predictor(member, gpu) for member in members], weights)
    try:
        if info.model == "linear":
            from sarto.jobs.models.linear import load_linear

            return load_linear(folder)
        if (folder / ONNX_RECORD).exists():
            from sarto.jobs.models.onnx.predictor import load_onnx_predictor

            return load_onnx_predictor(folder)
        import torch

        from sarto.jobs.models.network.predictor import load_network_predictor

        return load_network_predictor(folder, torch.cuda.is_available() if gpu is None else gpu)
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"the model {folder} cannot be loaded: {error}\nCopy it again, or run its recipe to redo it."
        ) from error
