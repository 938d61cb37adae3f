"""One shard's words, counted with Arrow and NumPy kernels.

TF-IDF's documents are passages of equal length, not the user's files: one huge file would give every word
the same IDF, and among files of all sizes the large ones would decide. Equal lengths also need no
normalisation, so a word's score is its IDF times a sum that each shard can add to in one pass.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sarto.corpus.pool import pulse
from sarto.corpus.text.scanning import matches

PASSAGE = 500
"""A passage's length in chunks, which are what spaces separate."""
LETTER = r"\p{L}\p{M}" + "\u200c\u200d"
"""What words are made of, as the inside of a character class. Joiners are part of some spellings."""

SCHEMA = pa.schema(
    [
        ("word", pa.string()),
        ("count", pa.int64()),
        ("passages", pa.int64()),
        ("weight", pa.float64()),
        ("cut", pa.int64()),
        ("dotted", pa.int64()),
    ]
)
"""`weight` sums 1 + ln(count) over passages. `cut` counts the times that the word was part of another (before
an apostrophe, at a hyphenated line end, in `2-bis`), and `dotted` those that a full stop followed it."""

_BLOCK = 2000 * PASSAGE  # Chunks counted at a time: a whole number of passages.
_LONGEST_BYTES = 120
_ADDRESS = r"://|^\W*www\.|\w@\w"
# Each word keeps the sign that says it was cut or dotted, and all else turns into spaces.
_MARKS = (
    (r"[’´`]|-$", "'"),
    (rf"(\d)-([{LETTER}]+)", r"\1 \2'"),
    (r"(['.])", r"\1 "),
    (rf"[^{LETTER}\p{{N}}_'.]+", " "),
)


def count_words(batches: Iterable[pa.StringArray]) -> tuple[pa.Table, int]:
    """The words of consecutive sentences, and how many passages those make."""
    total, passages = SCHEMA.empty_table(), 0
    for chunks in _blocks(batches, _BLOCK):
        total = add_up(pa.concat_tables([total, _count_block(chunks)]))
        passages += -(-len(chunks) // PASSAGE)
        pulse()
    return total, passages


def add_up(counts: pa.Table) -> pa.Table:
    """One row for each word. With one thread, the sums are always taken in the same order."""
    columns = counts.column_names[1:]
    summed = counts.group_by("word", use_threads=False).aggregate([(name, "sum") for name in columns])
    return summed.select(["word", *(f"{name}_sum" for name in columns)]).rename_columns(counts.column_names)


def _blocks(batches: Iterable[pa.StringArray], size: int) -> Iterator[pa.StringArray]:
    waiting = pa.chunked_array([], pa.string())
    for texts in batches:
        waiting = pa.chunked_array([*waiting.chunks, pc.ascii_split_whitespace(texts).flatten()])
        while len(waiting) >= size:
            yield waiting[:size].combine_chunks()
            waiting = waiting[size:]
    if len(waiting):
        yield waiting.combine_chunks()


def _count_block(chunks: pa.StringArray) -> pa.Table:
    # Text repeats itself, so the slow regular expressions run on its distinct chunks only.
    encoded = chunks.dictionary_encode()
    distinct, chunk_at = encoded.dictionary, encoded.indices.to_numpy()
    forms, owner = _forms(distinct)
    encoded = pc.utf8_rtrim(forms, "'.").dictionary_encode()
    words, word_of = encoded.dictionary, encoded.indices.to_numpy()

    # Each occurrence of a word, as its place among the chunks and its row of `forms`.
    sizes = np.bincount(owner, minlength=len(distinct))
    first, size_at = np.cumsum(sizes) - sizes, sizes[chunk_at]
    place = np.repeat(np.arange(len(chunks)), size_at)
    form_at = np.arange(len(place)) + (first[chunk_at] - (np.cumsum(size_at) - size_at))[place]

    span = len(chunks) // PASSAGE + 1
    pairs, counts = np.unique(word_of[form_at].astype(np.int64) * span + place // PASSAGE, return_counts=True)
    uses = np.bincount(chunk_at, minlength=len(distinct))[owner]

    hyphenated = matches(distinct, r"\p{L}-$")
    endings = chunk_at[1:][hyphenated[chunk_at[:-1]]]
    cut = np.where(pc.ends_with(forms, "'"), uses, 0)
    np.add.at(cut, first[endings[sizes[endings] > 0]], 1)

    def by_word(values: np.ndarray) -> np.ndarray:
        return np.bincount(word_of, values, len(words)).astype(np.int64)

    columns = [
        words,
        by_word(uses),
        np.bincount(pairs // span, minlength=len(words)),
        np.bincount(pairs // span, 1 + np.log(counts), len(words)),
        by_word(cut),
        by_word(np.where(pc.ends_with(forms, "."), uses, 0)),
    ]
    return pa.table(columns, schema=SCHEMA)


def _forms(chunks: pa.StringArray) -> tuple[pa.StringArray, np.ndarray]:
    """The words in each chunk, with their marks, and the chunk that each is from, in rising order.

    Addresses have none, and what holds a digit is none.
    """
    plain = np.asarray(pc.utf8_is_alpha(chunks))
    others = chunks.filter(~plain)
    others = pc.if_else(pc.match_substring_regex(others, _ADDRESS), "", others)
    for pattern, replacement in _MARKS:
        others = pc.replace_substring_regex(others, pattern, replacement)
    lists = pc.ascii_split_whitespace(pc.replace_with_mask(chunks, pa.array(~plain), others))
    forms, owner = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    wordlike = matches(forms, rf"^\p{{L}}[{LETTER}]*['.]?$")
    kept = wordlike & (pc.binary_length(forms).to_numpy() <= _LONGEST_BYTES)
    return forms.filter(kept), owner[kept]
