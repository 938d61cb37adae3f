"""A random encoder laid out like UmBERTo: CamemBERT's classes, in the files that transformers 2 wrote."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from transformers import CamembertConfig, CamembertForMaskedLM

_SPECIAL_ROWS = 5
"""Four of fairseq's tokens come before SentencePiece's, and `<mask>` after them."""


def write_old_camembert(folder: Path, texts: Iterable[str], kind: str, pieces: int, **shape: Any) -> Path:
    """Train a SentencePiece model (`unigram` or `bpe`) on `texts`. The default shape is 12 layers of 768."""
    folder.mkdir(parents=True)
    trained = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=trained,
        model_type=kind,
        vocab_size=pieces,
        num_threads=1,
        minloglevel=2,
    )
    (folder / "sentencepiece.bpe.model").write_bytes(trained.getvalue())
    config = CamembertConfig(
        vocab_size=pieces + _SPECIAL_ROWS,
        max_position_embeddings=514,
        type_vocab_size=1,
        bos_token_id=5,
        eos_token_id=6,
        **shape,
    )
    config.save_pretrained(folder)
    torch.manual_seed(0)
    model = CamembertForMaskedLM(config)
    torch.nn.init.normal_(model.lm_head.bias)
    torch.save(model.state_dict(), folder / "pytorch_model.bin")
    return folder
