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
UNLISTED = ("electra", "modernbert")
"""Families that Sarto refuses until a test gives them an entry."""
_LIKE_BERT = ("bert", "distilbert", *UNLISTED)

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
    from tokenizers import ByteLevelBPETokenizer

    if family in _LIKE_BERT:
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_LETTERS, *WORDS]
        pieces += [f"##{letter}" for letter in _LETTERS]
        vocab = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
        kind = transformers.DistilBertTokenizer if family == "distilbert" else transformers.BertTokenizer
        return kind(vocab=vocab, do_lower_case=False, model_max_length=max_length)
    if family == "roberta":
        trained = ByteLevelBPETokenizer()
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        texts = [f"{word} {word}" for word in WORDS]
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
    special = ("<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>")
    vocab = [(piece, 0.0) for piece in special] + pieces + [("<mask>", 0.0)]
    return transformers.CamembertTokenizer(vocab=vocab, model_max_length=max_length)


def tiny_model(folder, family="bert", *, dropout=0.1, max_length=64, hidden=32, layers=2, seed=0, **config):
    """Write a masked language model and its tokenizer to `folder`, and return that."""
    import torch
    from transformers import AutoConfig, AutoModelForMaskedLM

    tokenizer = tiny_tokenizer(family, max_length)
    if family == "distilbert":
        shape = {"dim": hidden, "n_layers": layers, "n_heads": 2, "hidden_dim": 2 * hidden}
        shape |= dict.fromkeys(("dropout", "attention_dropout", "seq_classif_dropout"), dropout)
    else:
        shape = {"hidden_size": hidden, "num_hidden_layers": layers, "num_attention_heads": 2}
        shape |= {"intermediate_size": 2 * hidden, "type_vocab_size": 2 if family == "bert" else 1}
        shape |= dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), dropout)
    if family == "modernbert":  # Its default ids lie beyond this vocabulary.
        shape |= {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    shape |= {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "max_position_embeddings": max_length + (0 if family in _LIKE_BERT else 2),
        # At the usual 0.02 attention is all but uniform, and a mistake in it would hardly show.
        "initializer_range": 0.1,
    }
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForMaskedLM.from_config(AutoConfig.for_model(family, **shape | config))
    model.save_pretrained(folder)
    save_tokenizer(tokenizer, Path(folder))
    return Path(folder)


def on_the_stock_path(family):
    """An entry for `families.FAMILIES`: a listed family's own less its wiring, or the plainest there is."""
    return replace(families.FAMILIES.get(family, families.Family()), packed=None)
