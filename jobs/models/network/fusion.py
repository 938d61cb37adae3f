"""The fusion classifier: each word's subword vectors and its spelling, read by a BiLSTM over the words."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence

from sarto.configs.schema.training import Training
from sarto.jobs.encoders.device import send
from sarto.jobs.encoders.loading import load_encoder
from sarto.jobs.models.network.examples import Example
from sarto.jobs.models.network.heads import Network

FUSION_FILE = "fusion.safetensors"

_CHARACTER_SIZE = 128
_WORD_SIZE = 256
_WORD_LAYERS = 2
_DROPOUT = 0.4
# An LSTM reads one character at a time, so a page without spaces would hold up its whole batch.
_LONGEST_SPELLING = 100


class FusionHead(nn.Module):
    """All that is on top of the encoder."""

    alphabet: torch.Tensor

    def __init__(self, alphabet: Sequence[int], hidden_size: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.register_buffer("alphabet", torch.tensor(alphabet, dtype=torch.int32))
        self._rows = {chr(code): row for row, code in enumerate(alphabet, start=1)}
        # Row 0 stays zero, for characters that training did not meet.
        self.characters = nn.Embedding(len(alphabet) + 1, _CHARACTER_SIZE, padding_idx=0)
        self.character_lstm = nn.LSTM(_CHARACTER_SIZE, _CHARACTER_SIZE, bidirectional=True)
        self.word_lstm = nn.LSTM(
            hidden_size + 2 * _CHARACTER_SIZE, _WORD_SIZE, _WORD_LAYERS, bidirectional=True
        )
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(2 * _WORD_SIZE, classes)

    def forward(self, vectors: torch.Tensor, words: Sequence[str], counts: list[int]) -> torch.Tensor:
        """`vectors` and `words` are those of all texts in turn, and `counts` says how many each text has."""
        fused = torch.cat([vectors, self.dropout(self._spell(words, vectors.device))], dim=1)
        packed = pack_padded_sequence(pad_sequence(list(fused.split(counts))), counts, enforce_sorted=False)
        outputs, _ = pad_packed_sequence(self.word_lstm(packed)[0])
        last = (np.array(counts) - 1) * len(counts) + np.arange(len(counts))
        return self.classifier(self.dropout(outputs.flatten(0, 1).index_select(0, send(last, fused.device))))

    def _spell(self, words: Sequence[str], device: torch.device) -> torch.Tensor:
        """Both directions' final states, computed once for each distinct word."""
        numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
        spellings = [[self._rows.get(c, 0) for c in word[:_LONGEST_SPELLING]] or [0] for word in numbers]
        rows = pad_sequence([torch.tensor(spelling) for spelling in spellings])
        packed = pack_padded_sequence(rows.to(device), list(map(len, spellings)), enforce_sorted=False)
        _, (final, _) = self.character_lstm(packed._replace(data=self.characters(packed.data)))
        places = send(np.array([numbers[word] for word in words]), device)
        return torch.cat([final[0], final[1]], dim=1).index_select(0, places)


class Fusion(Network):
    def __init__(self, folder: Path, alphabet: Sequence[int], classes: int, training: Training) -> None:
        encoder = load_encoder(folder, "none")
        super().__init__(encoder, encoder.hidden)
        self.stock.pooler = None
        dropout = _DROPOUT if training.head_dropout is None else training.head_dropout
        self.head = FusionHead(alphabet, self.stock.config.hidden_size, classes, dropout)

    def word_vectors(self, examples: Sequence[Example]) -> torch.Tensor:
        """The mean of each word's subword vectors."""
        hidden = super().forward(examples).float()
        sizes = np.array([size for example in examples for _, size in example.words])
        owners = send(np.repeat(np.arange(len(sizes)), sizes), hidden.device)
        sums = hidden.new_zeros(len(sizes), hidden.shape[1]).index_add(0, owners, hidden)
        return sums / send(sizes, hidden.device)[:, None]

    def forward(self, examples: Sequence[Example]) -> torch.Tensor:
        vectors = self.word_vectors(examples)
        words = [word for example in examples for word, _ in example.words]
        # The LSTMs are a small part of the work, and rounding errors would add up along their steps.
        exact = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
        with torch.autocast(vectors.device.type, enabled=False), exact:
            return self.head(vectors, words, [len(example.words) for example in examples])

    def save(self, folder: Path) -> None:
        super().save(folder)
        # On a GPU an LSTM's weights share one buffer, which safetensors refuses.
        save_file({name: w.cpu().clone() for name, w in self.head.state_dict().items()}, folder / FUSION_FILE)


def new_fusion(encoder: Path, examples: Iterable[Example], classes: int, training: Training) -> Fusion:
    """With a random head that knows the characters of these examples."""
    alphabet = sorted({ord(c) for e in examples for word, _ in e.words for c in word[:_LONGEST_SPELLING]})
    return Fusion(encoder, alphabet, classes, training)


def load_fusion(folder: Path, classes: int, training: Training) -> Fusion:
    weights = load_file(folder / FUSION_FILE)
    fusion = Fusion(folder, weights["alphabet"].tolist(), classes, training)
    fusion.head.load_state_dict(weights)
    return fusion
