"""Probabilities from `model.onnx`, with neither torch nor transformers."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sarto.configs.records import read_record
from sarto.configs.schema.training import Training
from sarto.jobs.encoders.batch import like_sizes
from sarto.jobs.models.folder import ONNX_RECORD, ModelInfo, read_model_info
from sarto.jobs.models.network.examples import Example, Preparation, output_rows
from sarto.jobs.models.onnx import ONNX_FILE, require
from sarto.jobs.models.onnx.record import OnnxRecord, TokenizerFacts
from sarto.jobs.models.stacking import LINKS
from sarto.jobs.runtime.signals import beat
from sarto.jobs.tasks.kinds import TASK_KINDS

_TOKENS_AT_ONCE = 256


class BareTokenizer:
    """As much of a transformers tokenizer as `Preparation` uses."""

    def __init__(self, folder: Path, facts: TokenizerFacts) -> None:
        self._backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._backend.no_padding()
        self._backend.encode_special_tokens = facts["split_special_tokens"]
        self._side, self._limit = facts["truncation_side"], None
        self.cls_token_id, self.sep_token_id = facts["cls_token_id"], facts["sep_token_id"]
        self.unk_token_id = facts["unk_token_id"]

    def __call__(
        self, *sides: list[str], max_length: Any = None, add_special_tokens: bool = True, **_: object
    ) -> dict[str, list[list[int]]]:
        if max_length != self._limit:
            self._backend.enable_truncation(max_length, direction=self._side)
            self._limit = max_length
        texts = sides[0] if len(sides) == 1 else list(zip(*sides, strict=True))
        found = self._backend.encode_batch_fast(texts, add_special_tokens=add_special_tokens)
        return {"input_ids": [one.ids for one in found], "token_type_ids": [one.type_ids for one in found]}


@dataclass(frozen=True)
class OnnxPredictor:
    """Each core runs batches of its own, which scales better than sharing out each small matrix product.

    A batch has sequences of one length, so nothing is padded and no row's answer depends on another row.
    """

    info: ModelInfo
    preparation: Preparation
    session: Any

    def probabilities(self, inputs: Sequence[Any], /) -> np.ndarray:
        examples, kind = self.preparation.examples(inputs), self.info.kind
        rows, lengths = output_rows(examples), np.array([len(example.ids) for example in examples])
        groups = like_sizes(np.arange(len(examples)), lengths, 0, _TOKENS_AT_ONCE)
        logits = np.empty((sum(map(len, rows)), len(kind.columns(self.info.labels))), dtype=np.float32)
        with ThreadPoolExecutor(_cores()) as pool:
            batches = ([examples[index] for index in group] for group in groups)
            for group, found in zip(groups, pool.map(self._logits, batches), strict=True):
                beat()
                logits[[row for index in group for row in rows[index]]] = found
        return LINKS[kind.link].activate(logits) if len(logits) else logits

    def _logits(self, examples: Sequence[Example]) -> np.ndarray:
        ids = np.array([example.ids for example in examples], dtype=np.int64)
        segments = [example.segments or [0] * len(example.ids) for example in examples]
        [logits] = run_session(self.session, ids, np.ones_like(ids), np.array(segments, dtype=np.int64))
        if logits.ndim == 2:
            return logits
        return np.concatenate([own[list(e.reads)] for own, e in zip(logits, examples, strict=True)])


def load_onnx_predictor(folder: Path) -> OnnxPredictor:
    require("onnxruntime")
    info = read_model_info(folder)
    record: OnnxRecord = read_record(folder / ONNX_RECORD)
    try:
        tokenizer, session = BareTokenizer(folder, record["tokenizer"]), open_session(folder / ONNX_FILE)
    except Exception as error:  # Neither library has a narrower class for its errors.
        raise ValueError(str(error)) from error
    training, limit = Training.model_validate(info.settings), record["tokenizer"]["max_length"]
    return OnnxPredictor(info, Preparation(tokenizer, TASK_KINDS[info.task_kind], training, limit), session)


def open_session(file: Path, profile: Path | None = None) -> Any:
    """`profile` is the start of a file name, for the time that each operator takes."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For a caller who imported it before Sarto could.
    options = onnxruntime.SessionOptions()
    # Left to itself, it pins a thread to each core of the machine, whatever Slurm gave the job.
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for every shape of batch.
    options.log_severity_level = 3
    if profile:
        options.enable_profiling, options.profile_file_prefix = True, str(profile)
    # On the CPU, that fused operator takes several times as long as the two that it replaces.
    return onnxruntime.InferenceSession(
        str(file), options, providers=["CPUExecutionProvider"], disabled_optimizers=["SkipLayerNormFusion"]
    )


def run_session(session: Any, ids: np.ndarray, mask: np.ndarray, segments: np.ndarray) -> list[np.ndarray]:
    given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
    return session.run(None, {wanted.name: given[wanted.name] for wanted in session.get_inputs()})


def _cores() -> int:
    """As for torch, a job's script sets their number."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
