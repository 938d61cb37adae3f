"""One fine-tuned encoder to `model.onnx`, with transformers' usual inputs and `logits`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import write_record
from sarto.jobs.encoders.families import Wiring, has_segments, padding_id
from sarto.jobs.encoders.loading import save_tokenizer
from sarto.jobs.models.folder import ONNX_RECORD
from sarto.jobs.models.network.predictor import NetworkPredictor
from sarto.jobs.models.onnx import ONNX_FILE
from sarto.jobs.models.onnx.int8 import normed_inputs, quantize
from sarto.jobs.models.onnx.predictor import open_session, run_session
from sarto.jobs.models.onnx.record import OnnxRecord, TokenizerFacts

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_TOLERANCE = 1e-3


class _Logits(nn.Module):
    def __init__(self, stock: nn.Module) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, inputs: list[torch.Tensor]) -> torch.Tensor:
        return self.stock(**dict(zip(_INPUTS, inputs, strict=False))).logits


def convert(original: NetworkPredictor, folder: Path, int8: bool) -> None:
    """Write the graph, the tokenizer as it was loaded, and `onnx.json`."""
    tokenizer, limit = original.preparation.tokenizer, original.preparation.limit
    if not tokenizer.is_fast:
        raise InputError(
            f"The tokenizer, {type(tokenizer).__name__}, runs only in transformers. Leave out --onnx."
        )
    stock = original.network.eval().stock
    model, typed = _Logits(stock).eval(), has_segments(stock.config)
    count = 3 if typed and "token_type_ids" in tokenizer.model_input_names else 2
    # Tracing can turn a size into a constant. These have other sizes than the traced batch, and padding.
    probes = [_batch(stock.config, [limit]), _batch(stock.config, [min(limit, n) for n in (9, 4, 7)])]
    with torch.no_grad():
        expected = [model([torch.from_numpy(part) for part in probe[:count]]).numpy() for probe in probes]
    with _first_token_only(original):
        program = _trace(model, [torch.from_numpy(part) for part in _batch(stock.config, [8, 6])[:count]])
    ClearMetadataAndDocStringPass()(program.model)  # Each node has a stack trace, with this machine's paths.
    watched = normed_inputs(program.model) if int8 else []
    program.model.graph.outputs.extend(watched)
    program.save(folder / ONNX_FILE, external_data=False)
    session = _checked_session(folder / ONNX_FILE, probes, expected)
    if int8:
        # The large channels are the same for any text, so random tokens show them.
        sample = _batch(stock.config, [min(limit, 32)] * 4)
        sample[0][:, [0, -1]] = tokenizer.cls_token_id, tokenizer.sep_token_id
        samples = dict(zip(watched, run_session(session, *sample)[1:], strict=True))
        del session
        for _ in watched:
            program.model.graph.outputs.pop()
        for file in folder.glob(f"{ONNX_FILE}*"):
            file.unlink()
        quantize(program.model, samples)
        program.save(folder / ONNX_FILE, external_data=False)
    save_tokenizer(tokenizer, folder)
    facts = TokenizerFacts(
        max_length=limit,
        truncation_side=tokenizer.truncation_side,
        split_special_tokens=tokenizer.split_special_tokens,
        cls_token_id=tokenizer.cls_token_id,
        sep_token_id=tokenizer.sep_token_id,
        unk_token_id=tokenizer.unk_token_id,
    )
    write_record(folder / ONNX_RECORD, OnnxRecord(int8=int8, tokenizer=facts))


def _batch(config: Any, lengths: list[int]) -> list[np.ndarray]:
    """Random sequences of these lengths, as `_INPUTS`."""
    places, ends = np.arange(max(lengths)), np.array(lengths)[:, None]
    mask, padding = places < ends, padding_id(config)
    ids = np.random.default_rng(0).integers(1, config.vocab_size, mask.shape)
    ids = np.where(mask, (padding + ids) % config.vocab_size, padding)
    return [part.astype(np.int64) for part in (ids, mask, mask & (2 * places >= ends))]


@contextmanager
def _first_token_only(original: NetworkPredictor) -> Iterator[None]:
    """Where the head reads one token of a text, the last layer need compute no other after its attention."""
    encoder = original.network.encoder
    if original.info.kind.head != "text" or not isinstance(wiring := encoder.family.packed, Wiring):
        yield
        return
    mix, norm = map(encoder.stock.base_model.get_submodule(wiring.layers)[-1].get_submodule, wiring.mixing)
    with (
        mix.register_forward_pre_hook(lambda _module, inputs: inputs[0][:, :1]),
        norm.register_forward_pre_hook(lambda _module, inputs: inputs[0][:, :1]),
    ):
        yield


def _trace(model: _Logits, inputs: list[torch.Tensor]) -> Any:
    stock: Any = model.stock
    stock.set_attn_implementation("eager")  # The same maths, in fewer nodes.
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)  # It warns of every operator of torchvision's that it lacks.
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                model,
                (inputs,),
                input_names=_INPUTS[: len(inputs)],
                output_names=["logits"],
                dynamic_shapes=([{0: "batch", 1: "sequence"}] * len(inputs),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise SartoError(
            f"torch cannot convert a model of type {stock.config.model_type!r} to ONNX: {cause}\n"
            "Leave out --onnx."
        ) from error
    finally:
        exporter.setLevel(level)


def _checked_session(file: Path, probes: list[list[np.ndarray]], expected: list[np.ndarray]) -> Any:
    try:
        session = open_session(file)
        for probe, wanted in zip(probes, expected, strict=True):
            margin = _TOLERANCE * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(run_session(session, *probe)[0], wanted, rtol=0, atol=margin)
    except Exception as error:  # ONNX Runtime has no narrower class for its errors.
        cause = " ".join(str(error).split())[:300]
        raise SartoError(
            f"The ONNX graph does not compute what the model does: {cause}\nLeave out --onnx."
        ) from error
    return session
