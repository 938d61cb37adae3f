"""Each function fills a row's `inputs` with an `encoder` folder and a `tokens` folder."""

import json
from pathlib import Path

import numpy as np

from benchmarks.ready_sequences import write_sequences
from benchmarks.speed.finetuning_inputs import grouped_batches, kannada_rows
from benchmarks.speed.row import Options, model_folder, real_data
from sarto.configs.schema.pretrain import Pretrain
from sarto.corpus.tokens.order import Order
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context

UMBERTO_TOKENS = 40_305


def kannada(model: str, batch_size: int, options: Options) -> None:
    """The texts of a few of `Trainer`'s grouped batches, placed so that the stage warms up on the same."""
    ids = _kannada_ids(model, options)
    chosen = grouped_batches(np.array([len(sequence) for sequence in ids]), batch_size, options)
    warm = options.warmup * batch_size
    (options.inputs / "grouped.json").write_text(json.dumps([ids[index] for index in chosen]))
    ours = np.r_[chosen[:warm], np.random.default_rng(0).permutation(chosen[warm:])]
    places = Order({"text": range(len(ours))}, Pretrain(corpus="text").seed).indices(0, 0, len(ours))
    write_sequences(options.inputs / "tokens", {"text": [ids[index] for index in ours[np.argsort(places)]]})


def _kannada_ids(model: str, options: Options) -> list[list[int]]:
    tokenizer = load_tokenizer(_link_encoder(model, options))
    return tokenizer([text for text, _ in kannada_rows("train")], truncation=True).input_ids


def italian(model: str, options: Options) -> None:
    """Sentences of the insurance domain, joined to 512 tokens by the tokenize stage."""
    from benchmarks.ready_corpus import write_corpus
    from sarto.corpus.text.splitting import split_sentences
    from sarto.jobs.stages.tokenize import TokenizeSettings
    from sarto.jobs.stages.tokenize import stage as tokenize

    files = sorted((real_data() / "italian/insurance").rglob("*.txt"))
    documents = [split_sentences(file.read_bytes())[0].to_pylist() for file in files]
    write_corpus(options.inputs / "corpus", {"text": documents})
    folders = {"encoder": _link_encoder(model, options), "corpus": options.inputs / "corpus"}
    context = Context(
        "tokenize", TokenizeSettings(join_sentences=True), folders, options.inputs / "tokenizing"
    )
    context.out.mkdir(parents=True)
    tokenize.run(context)
    context.out.rename(options.inputs / "tokens")


def umberto_shape(batch_size: int, options: Options) -> None:
    """Random weights and ids, which cost what real ones do, in sequences as uneven as joined sentences."""
    import torch
    from transformers import CamembertConfig, CamembertForMaskedLM, CamembertTokenizer

    if options.model:
        _link_encoder(options.model, options)
    else:
        special = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>", "<mask>"]
        pieces = special + [f"▁{number}" for number in range(UMBERTO_TOKENS - len(special))]
        CamembertTokenizer(vocab=[(piece, -1.0) for piece in pieces]).save_pretrained(
            options.inputs / "encoder"
        )
        torch.manual_seed(0)
        config = CamembertConfig(vocab_size=UMBERTO_TOKENS, max_position_embeddings=514, type_vocab_size=1)
        CamembertForMaskedLM(config).save_pretrained(options.inputs / "encoder")
    tokenizer, draw = load_tokenizer(options.inputs / "encoder"), np.random.default_rng(0)
    lengths = draw.integers(448, 513, batch_size * (options.warmup + options.steps))
    bodies = (draw.integers(8, len(tokenizer), length - 2) for length in lengths)
    sequences = [[tokenizer.cls_token_id, *body.tolist(), tokenizer.sep_token_id] for body in bodies]
    write_sequences(options.inputs / "tokens", {"text": sequences})


def _link_encoder(model: str, options: Options) -> Path:
    (options.inputs / "encoder").symlink_to(model_folder(options.model or model))
    return options.inputs / "encoder"
