"""Tiny random encoders of each family, with real tokenizers, as ordinary Hugging Face folders."""

import json
import math
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

from sarto.jobs.encoders import families
from sarto.jobs.encoders.loading import save_tokenizer

FAMILIES = tuple(families.FAMILIES)
UNLISTED = ("electra", "deberta-v2", "albert", "mpnet")
"""Some of the families that take the stock path."""
_FROM_PADDING = ("roberta", "xlm-roberta", "camembert", "mpnet")
_SETTINGS = {
    "deberta-v2": {"relative_attention": True, "position_biased_input": False, "type_vocab_size": 0}
    | {"pos_att_type": ["p2c", "c2p"], "position_buckets": 16, "share_att_key": True},
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
    "modernbert": {"local_attention": 8, "global_attn_every_n_layers": 2},
}

_TEXT = """il la un una di per con non che comune banca legge atto conto polizza premio rischio ufficio
cliente tasso danno norma firma approva rilascia paga chiede copre nuovo annuale pubblico the a of and is
good bad film song very"""
WORDS = tuple(_TEXT.split())
"""Each is one token in every tiny tokenizer. Other words in Latin letters are spelt in pieces."""

_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789àèéìòù.,;:!?'\"()/-"


def sentences(count, seed=0, shortest=3, longest=12):
    """Synthetic sentences with something to learn: a word is mostly followed by the next in `WORDS`."""
    draw = random.Random(seed)
    texts = []
    for _ in range(count):
        places = [draw.randrange(len(WORDS))]
        for _ in range(draw.randint(shortest, longest) - 1):
            places.append(places[-1] + 1 if draw.random() < 0.8 else draw.randrange(len(WORDS)))
        texts.append(" ".join(WORDS[place % len(WORDS)] for place in places) + ".")
    return texts


def tiny_tokenizer(family, max_length=64):
    import transformers
    from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors

    if family in ("bert", "distilbert", "electra", "mpnet"):
        special = "<s> <pad> </s> [UNK] <mask>" if family == "mpnet" else "[PAD] [UNK] [CLS] [SEP] [MASK]"
        pieces = [*special.split(), *_LETTERS, *WORDS, *(f"##{letter}" for letter in _LETTERS)]
        vocab = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
        name = {"distilbert": "DistilBertTokenizer", "mpnet": "MPNetTokenizer"}.get(family, "BertTokenizer")
        return getattr(transformers, name)(vocab=vocab, do_lower_case=False, model_max_length=max_length)
    texts = [f"{word} {word}" for word in WORDS]
    if family == "modernbert":  # As in the real one, the special tokens come last.
        trained = ByteLevelBPETokenizer(unicode_normalizer="nfc", trim_offsets=True)
        trained.train_from_iterator(texts, 1000, 1, show_progress=False)
        backend, roles = Tokenizer.from_str(trained.to_str()), ("unk", "cls", "sep", "pad", "mask")
        special = {
            f"{role}_token": transformers.AddedToken(f"[{role.upper()}]", lstrip=role == "mask", special=True)
            for role in roles
        }
        backend.add_special_tokens(list(special.values()))
        frame = [(token, backend.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
        backend.post_processor = processors.TemplateProcessing(
            "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", frame
        )
        return transformers.TokenizersBackend(
            tokenizer_object=backend, model_max_length=max_length, **special
        )
    if family == "roberta":
        trained = ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        trained.train_from_iterator(texts, 1000, 1, show_progress=False, special_tokens=special)
        model = json.loads(trained.to_str())["model"]
        return transformers.RobertaTokenizer(
            vocab=model["vocab"],
            merges=[tuple(pair) for pair in model["merges"]],
            mask_token=transformers.AddedToken("<mask>", lstrip=True, special=True),
            model_max_length=max_length,
        )
    counts = Counter([*"▁", *_LETTERS] + [f"▁{word}" for word in WORDS] * 4)
    pieces = [(piece, math.log(count / counts.total())) for piece, count in counts.items()]
    if family == "xlm-roberta":
        vocab = [(piece, 0.0) for piece in ("<s>", "<pad>", "</s>", "<unk>")] + pieces + [("<mask>", 0.0)]
        return transformers.XLMRobertaTokenizer(vocab=vocab, model_max_length=max_length)
    if family == "albert":
        vocab = [(piece, 0.0) for piece in ("<pad>", "<unk>", "[CLS]", "[SEP]", "[MASK]")] + pieces
        return transformers.AlbertTokenizer(vocab=vocab, do_lower_case=False, model_max_length=max_length)
    if family == "deberta-v2":
        vocab = [(piece, 0.0) for piece in ("[PAD]", "[CLS]", "[SEP]", "[UNK]")] + pieces
        return transformers.DebertaV2Tokenizer(vocab=vocab, model_max_length=max_length)
    special = ("<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>")
    vocab = [(piece, 0.0) for piece in special] + pieces + [("<mask>", 0.0)]
    return transformers.CamembertTokenizer(vocab=vocab, model_max_length=max_length)


def tiny_model(folder, family="bert", *, dropout=0.1, max_length=64, hidden=32, layers=2, seed=0, **config):
    """Write a masked language model and its tokenizer to `folder`, and return that.

    `tokenizer` names another family to take the tokenizer from.
    """
    import torch
    from transformers import AutoConfig, AutoModelForMaskedLM

    tokenizer = tiny_tokenizer(config.pop("tokenizer", family), max_length)
    if family == "distilbert":
        shape = {"dim": hidden, "n_layers": layers, "n_heads": 2, "hidden_dim": 2 * hidden}
        shape |= dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), dropout)
    else:
        shape = {"hidden_size": hidden, "num_hidden_layers": layers, "num_attention_heads": 2}
        shape |= {"intermediate_size": 2 * hidden, "type_vocab_size": 1 if family in _FROM_PADDING else 2}
        shape |= dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), dropout)
    if family == "modernbert":
        shape = {name: value for name, value in shape.items() if "dropout" not in name and "type" not in name}
        shape |= {f"{part}_dropout": dropout for part in ("embedding", "attention", "mlp", "classifier")}
        shape |= dict.fromkeys(("bos_token_id", "cls_token_id"), tokenizer.cls_token_id)
        shape |= dict.fromkeys(("eos_token_id", "sep_token_id"), tokenizer.sep_token_id)
    if family == "albert":
        shape |= {"classifier_dropout_prob": dropout}
    if family == "deberta-v2":
        shape |= {"pooler_hidden_size": hidden}
    shape |= _SETTINGS.get(family, {})
    shape |= {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "max_position_embeddings": max_length + (2 if family in _FROM_PADDING else 0),
        # At the usual 0.02 attention is all but uniform, and a mistake in it would hardly show.
        "initializer_range": 0.1,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForMaskedLM.from_config(AutoConfig.for_model(family, **shape | config))
    model.save_pretrained(folder)
    save_tokenizer(tokenizer, Path(folder))
    return Path(folder)


def tiny_phobert(folder, **settings):
    """A RoBERTa whose tokenizer is written in Python, and needs `bpe.codes`."""
    import transformers

    pieces = dict.fromkeys([*WORDS, *_LETTERS, *(f"{letter}@@" for letter in _LETTERS)])
    tiny_model(folder, "roberta", vocab_size=len(pieces) + 5, **settings)
    for file in folder.glob("tokenizer*"):
        file.unlink()
    spellings = ([*word[:-1], f"{word[-1]}</w>"] for word in WORDS)
    merges = {f"{''.join(parts[:n])} {parts[n]} 1\n": n for parts in spellings for n in range(1, len(parts))}
    (folder / "bpe.codes").write_text("".join(sorted(merges, key=merges.get, reverse=True)))
    (folder / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in pieces))
    tokenizer = transformers.PhobertTokenizer(str(folder / "vocab.txt"), str(folder / "bpe.codes"))
    save_tokenizer(tokenizer, folder)
    return folder


def on_the_stock_path(family):
    """An entry for `families.FAMILIES`: a listed family's own less its wiring, or the plainest there is."""
    return replace(families.family_of(family), packed=None)
