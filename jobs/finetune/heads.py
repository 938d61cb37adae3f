"""Transformers' own classifiers and taggers, run on packed sequences."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoModelForSequenceClassification, AutoModelForTokenClassification
from transformers.utils import logging

from sarto.configs.errors import InputError
from sarto.configs.training import Training
from sarto.jobs.encoder.forward import encode
from sarto.jobs.encoder.loading import load_model
from sarto.jobs.encoder.packing import pack
from sarto.jobs.finetune.examples import Example


class Network(nn.Module):
    """A stock model, and a way to get the logits of examples from it: one row for each of their outputs."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.stock = stock

    def read(self, examples: Sequence[Example]) -> torch.Tensor:
        """The encoder's last hidden state at each example's `reads`."""
        packed = pack([example.ids for example in examples], self.stock.device)
        places = [start + np.asarray(e.reads) for start, e in zip(packed.starts, examples, strict=True)]
        return encode(self.stock.base_model, packed, np.concatenate(places))

    def save(self, folder: Path) -> None:
        self.stock.save_pretrained(folder)


class Classifier(Network):
    def __init__(self, stock: Any, pooler: bool = False) -> None:
        super().__init__(stock)
        self._pooler = pooler

    def forward(self, examples: Sequence[Example]) -> torch.Tensor:
        stock, first = self.stock, self.read(examples)
        if stock.config.model_type == "bert":
            return stock.classifier(stock.dropout(stock.bert.pooler(first[:, None])))
        if stock.config.model_type == "distilbert":
            return stock.classifier(stock.dropout(stock.pre_classifier(first).relu()))
        head = stock.classifier
        if self._pooler:  # RoBERTa's head is a pooler and a linear layer, with one more dropout ahead.
            return head.out_proj(head.dropout(head.dense(first).tanh()))
        return head(first[:, None])


class Tagger(Network):
    def forward(self, examples: Sequence[Example]) -> torch.Tensor:
        return self.stock.classifier(self.stock.dropout(self.read(examples)))


def open_head(folder: Path, task_kind: str, columns: Sequence[str], training: Training) -> Network:
    """A classifier or tagger on the folder's weights. An encoder's folder gives a new, random head."""
    tagging = task_kind == "ner"
    stock = load_stock(
        folder,
        AutoModelForTokenClassification if tagging else AutoModelForSequenceClassification,
        id2label=dict(enumerate(columns)),
        label2id={name: number for number, name in enumerate(columns)},
        problem_type=None if tagging else "single_label_classification",
    )
    head = stock if hasattr(stock, "dropout") else stock.classifier
    if training.head_dropout is not None:
        head.dropout.p = training.head_dropout
    return Tagger(stock) if tagging else Classifier(stock, pooler=training.head == "pooler")


def take_pooler(network: Network, encoder: Path) -> None:
    """Start a RoBERTa-family head from the encoder's pooler, which transformers' own classifier discards."""
    if hasattr(network.stock.classifier, "dense"):
        pooler = load_stock(encoder, AutoModel).pooler
        network.stock.classifier.dense.load_state_dict(pooler.dense.state_dict())


def load_stock(folder: Path, auto_class: Any, **options: Any) -> Any:
    """Transformers draws whatever weights it does not find. That is right for a head, and for no other."""
    with _without_load_report():
        loaded: Any = load_model(
            folder, auto_class, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
    stock, report = loaded
    drawn = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
    if lacking := sorted(name for name in drawn if "classifier." not in name and "pooler." not in name):
        raise InputError(
            f"{folder}: {len(lacking)} of the encoder's weights are missing or do not fit its config.json, "
            f"such as {lacking[0]}. Copy or download the model again."
        )
    return stock


@contextmanager
def _without_load_report() -> Iterator[None]:
    """It would warn of the new head and the unused masked-language one, at every trial."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
