"""Transformers' own classifiers and taggers, run on packed sequences."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoModel, AutoModelForSequenceClassification, AutoModelForTokenClassification

from sarto.configs.schema.training import Training
from sarto.jobs.encoders.loading import load_model, read_config
from sarto.jobs.encoders.packed.forward import encode
from sarto.jobs.encoders.packed.packing import pack
from sarto.jobs.models.network.examples import Example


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
    stock = load_model(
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


def forget_other_labels(network: Network, encoder: Path) -> None:
    """A base that is itself fine-tuned brings its output layer wherever the number of labels agrees."""
    config, stock = read_config(encoder), network.stock
    fine_tuned = any(name.endswith("Classification") for name in config.get("architectures") or ())
    if fine_tuned and config.get("id2label") != {str(n): name for n, name in stock.config.id2label.items()}:
        output = getattr(stock.classifier, "out_proj", stock.classifier)
        nn.init.normal_(output.weight, std=stock.config.initializer_range)
        nn.init.zeros_(output.bias)


def take_pooler(network: Network, encoder: Path) -> None:
    """Start a RoBERTa-family head from the encoder's pooler, which transformers' own classifier discards."""
    if hasattr(network.stock.classifier, "dense"):
        pooler = load_model(encoder, AutoModel).pooler
        network.stock.classifier.dense.load_state_dict(pooler.dense.state_dict())
