import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel

from sarto.configs.schema.training import Training
from sarto.corpus.labelled.labels import TextPair
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.models.network.examples import Example, Preparation, micro_batches, windows
from sarto.jobs.models.network.fusion import new_fusion
from sarto.jobs.tasks.kinds import TASK_KINDS
from sarto.jobs.tasks.words import unit_spans, units_of
from tests.tiny_models import WORDS, tiny_model, tiny_tokenizer

FUSION = Training(model="fusion")
AWKWARD = [
    "la banca approva",
    "Superlativo 😀 film😀bad 👨\u200d👩\u200d👧 ❤\ufe0f",
    "good \u200d \u200b bad\u200c song \u200dvery",
    "  ಕನ್ನಡ\tsong\n\u00a0dell'atto,  ",
]


@pytest.fixture(scope="module", params=["bert", "xlm-roberta", "roberta"])
def encoder(request, tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp(request.param), request.param, max_length=128)


def word_vectors(encoder, texts, limit=128):
    examples = Preparation(load_tokenizer(encoder), TASK_KINDS["classification"], FUSION, limit).examples(
        texts
    )
    with torch.no_grad():
        vectors = new_fusion(encoder, examples, 2, FUSION).eval().word_vectors(examples)
    return examples, vectors.split([len(example.words) for example in examples])


def stock_vectors(encoder, words, limit=128):
    """By transformers' own alignment of subwords to words."""
    tokenizer = load_tokenizer(encoder)
    unknown = tokenizer.unk_token
    words = [f" {word}" if tokenizer.tokenize(f" {word}") else unknown for word in words]
    batch = tokenizer(words, is_split_into_words=True, truncation=True, max_length=limit, return_tensors="pt")
    with torch.no_grad():
        hidden = AutoModel.from_pretrained(encoder)(**batch).last_hidden_state[0]
    owners = torch.tensor([-1 if word is None else word for word in batch.word_ids()])
    return torch.stack([hidden[owners == word].mean(0) for word in range(owners.max() + 1)])


def test_fusions_word_vectors_are_the_means_of_each_words_subwords(encoder):
    texts = [*AWKWARD, "", " \n "]
    examples, vectors = word_vectors(encoder, texts)
    for text, example, found in zip(texts, examples, vectors, strict=True):
        words = text.split() or [""]
        assert [word for word, _ in example.words] == words
        torch.testing.assert_close(found, stock_vectors(encoder, words), atol=1e-5, rtol=0)


def test_a_word_that_the_limit_cuts_is_the_mean_of_the_subwords_that_fit(encoder):
    words = ["la", "banca", "XQZWXQZWXQZW", "approva"]
    (example,), (found,) = word_vectors(encoder, [" ".join(words)], limit=8)
    assert example.words == [("la", 1), ("banca", 1), ("XQZWXQZWXQZW", 4)]
    torch.testing.assert_close(found, stock_vectors(encoder, words, limit=8), atol=1e-5, rtol=0)


@pytest.mark.parametrize("limit", [8, 13, 128])
def test_every_word_of_a_long_sentence_is_read_once_at_its_first_subword(encoder, limit):
    tokenizer = load_tokenizer(encoder)
    sentence = [*WORDS, "XQZW" * 20, "\u200d", "😀", *WORDS] * 2
    examples = Preparation(tokenizer, TASK_KINDS["ner"], Training(), limit).examples([sentence, [], ["la"]])
    firsts = [
        (tokenizer.encode(f" {w}", add_special_tokens=False) or [tokenizer.unk_token_id])[0] for w in sentence
    ]
    read = [example.ids[place] for example in examples for place in example.reads]
    assert read == [*firsts, firsts[1]]
    assert max(len(example.ids) for example in examples) == limit


def test_a_tagger_trains_on_the_units_that_raw_text_will_give(encoder):
    preparation = Preparation(load_tokenizer(encoder), TASK_KINDS["ner"], Training(), 128)
    words, targets = ["Banca", "d'", "Italia", "S.p.A."], [(1, 2), (2, 2), (2, 2), (3, 4)]
    (trained,) = preparation.examples([words], [targets])
    text = "Banca d'Italia S.p.A."
    (used,) = preparation.examples([[text[a:b] for a, b in unit_spans(text)]])
    assert (trained.ids, trained.reads) == (used.ids, used.reads)
    assert trained.targets == [1, 2, 2, 2, 3, 4, 4, 4, 4, 4]


@pytest.mark.parametrize(
    ("word", "units"),
    [
        ("n.267/2000", ["n", ".", "267", "/", "2000"]),
        ("cafe\u0301,അവന്\u200d", ["cafe\u0301", ",", "അവന്\u200d"]),
        ("Roma👨\u200d👩\u200d👧🇮🇹", ["Roma", "👨\u200d👩\u200d👧", "🇮🇹"]),
        ("在北京ok", ["在", "北", "京", "ok"]),
        ("\ufeffRoma\x00", ["Roma"]),
        ("\u200b", ["\u200b"]),
    ],
)
def test_units_are_runs_of_letters_or_single_visible_characters(word, units):
    assert units_of(word) == units


@settings(deadline=None)
@given(st.integers(0, 300), st.integers(6, 64))
def test_windows_answer_for_each_position_once_and_give_it_context(length, room):
    found = list(windows(length, room))
    assert [place for _, owned in found for place in owned] == list(range(length))
    for window, owned in found:
        assert len(window) == min(room, length)
        assert window.start == 0 or owned.start - window.start >= room // 4
        assert window.stop == length or window.stop - owned.stop >= room // 4


@settings(deadline=None)
@given(st.lists(st.integers(2, 40)), st.integers(1, 64))
def test_micro_batches_hold_each_example_once_and_keep_to_their_size(lengths, tokens):
    groups = list(micro_batches([Example([0] * length, (0,)) for length in lengths], tokens))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    assert all(len(group) == 1 or sum(lengths[index] for index in group) <= tokens for group in groups)


@pytest.mark.parametrize("training", [Training(), FUSION], ids=["transformer", "fusion"])
def test_the_longer_text_of_a_pair_is_cut_and_the_second_has_its_own_segment(training):
    tokenizer = tiny_tokenizer("bert")
    pairs = [TextPair("la banca", "il " * 20), TextPair("il " * 20, "la banca"), TextPair("la", "il")]
    examples = Preparation(tokenizer, TASK_KINDS["regression"], training, 11).examples(pairs)
    assert [tokenizer.decode(example.ids) for example in examples] == [
        "[CLS] la banca [SEP] il il il il il il [SEP]",
        "[CLS] il il il il il il [SEP] la banca [SEP]",
        "[CLS] la [SEP] il [SEP]",
    ]
    assert ["".join(map(str, e.segments)) for e in examples] == ["00001111111", "00000000111", "00011"]
