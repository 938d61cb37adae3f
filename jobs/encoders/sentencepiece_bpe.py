"""BPE tokenizers that transformers' own classes cannot hold."""

import json
import tempfile
from pathlib import Path
from typing import Any

from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer
from transformers import AutoTokenizer, TokenizersBackend

_SCHEMA: Any = sentencepiece_model_pb2  # Its classes are made as it is imported.


def as_written(tokenizer: Any, spec: dict[str, Any]) -> TokenizersBackend:
    """The tokenizer that `spec` (a tokenizer.json) describes, with the special tokens of `tokenizer`.

    A model's own class builds its pipeline anew on loading, and takes only the pieces from the file. The
    generic class keeps all of it.
    """
    return TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(json.dumps(spec)),
        model_max_length=tokenizer.model_max_length,
        model_input_names=tokenizer.model_input_names,
        clean_up_tokenization_spaces=tokenizer.clean_up_tokenization_spaces,
        extra_special_tokens=list(tokenizer.extra_special_tokens),
        **tokenizer.special_tokens_map,
    )


def open_tokenizer(folder: Path, **options: Any) -> Any:
    """`AutoTokenizer`, also for a folder whose only tokenizer file is a SentencePiece BPE model.

    CamemBERT's class fails on such a file. XLM-R's reads it as Unigram, takes merge ranks for log
    probabilities, and gives the encoder other pieces than it was trained on.
    """
    file = folder / "sentencepiece.bpe.model"
    alone = file.exists() and not (folder / "tokenizer.json").exists()
    proto = _SCHEMA.ModelProto.FromString(file.read_bytes()) if alone else None
    if proto is None or proto.trainer_spec.model_type != _SCHEMA.TrainerSpec.BPE:
        return AutoTokenizer.from_pretrained(folder, local_files_only=True, **options)

    # Passed off as Unigram, it gets the family's ids, special tokens and normaliser.
    proto.trainer_spec.model_type = _SCHEMA.TrainerSpec.UNIGRAM
    with tempfile.NamedTemporaryFile(suffix=".model") as disguised:
        Path(disguised.name).write_bytes(proto.SerializeToString())
        tokenizer = AutoTokenizer.from_pretrained(
            folder, local_files_only=True, vocab_file=disguised.name, **options
        )
    spec = json.loads(tokenizer.backend_tokenizer.to_str())
    scores = {piece.piece: piece.score for piece in proto.pieces if piece.type == piece.NORMAL}
    spec["model"] = {
        "type": "BPE",
        "vocab": tokenizer.backend_tokenizer.get_vocab(with_added_tokens=False),
        # SentencePiece joins whichever neighbours make the best-scored piece, so every cut of one is a merge.
        "merges": [
            (piece[:cut], piece[cut:])
            for piece in sorted(scores, key=lambda piece: -scores[piece])
            for cut in range(1, len(piece))
            if piece[:cut] in scores and piece[cut:] in scores
        ],
        "unk_token": tokenizer.unk_token,
        "fuse_unk": True,
    }
    return as_written(tokenizer, spec)
