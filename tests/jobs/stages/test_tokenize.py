import pickle
from functools import partial

import pytest

from benchmarks.ready_corpus import write_corpus
from sarto.configs.errors import InputError
from sarto.configs.records import read_record
from sarto.configs.schema.task import Task
from sarto.corpus.readers import read_rows
from sarto.corpus.tokens.reference import python_reference
from sarto.corpus.tokens.sequences import Sequences
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.runtime.context import Context
from sarto.jobs.stages.task.stage import build_task
from sarto.jobs.stages.tokenize import TokenizeSettings
from sarto.jobs.stages.tokenize import stage as tokenize
from sarto.slurm.in_job.allocation import Allocation
from tests.jobs.stages.test_shard import build, contents
from tests.tiny_models import FAMILIES, sentences, tiny_tokenizer

TRAIN = {"a": [sentences(40, 1), sentences(40, 2)], "b": [sentences(30, 3)]}


def encoder_folder(folder, family):
    """A tokenizer and a configuration whose limit is 64 tokens. The stage needs no weights."""
    tiny_tokenizer(family).save_pretrained(folder)
    rows = 64 if "roberta" not in family and family != "camembert" else 66
    (folder / "config.json").write_text(f'{{"model_type": "{family}", "max_position_embeddings": {rows}}}')
    return folder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return encoder_folder(tmp_path_factory.mktemp("encoder"), "bert")


def run(scratch, settings, cpus=1, **inputs):
    context = Context("tokenize", TokenizeSettings(**settings), inputs, scratch, Allocation(cpus=cpus))
    tokenize.run(context)
    return context.out


def stored(folder, split="train"):
    return [ids.tolist() for ids in Sequences(folder, split)]


def task_folder(folder, **splits):
    for split, texts in splits.items():
        (folder / f"{split}.csv").write_text(
            "text,label\n" + "".join(f"{t},{n % 2}\n" for n, t in enumerate(texts))
        )
    build_task(Task(**{split: str(folder / f"{split}.csv") for split in splits}), folder / "task")
    return folder / "task"


@pytest.mark.parametrize("family", [*FAMILIES, "deberta-v2", "albert"])
def test_each_sentence_gets_the_ids_that_transformers_gives_it(family, tmp_path):
    encoder = encoder_folder(tmp_path / "encoder", family)
    tokenizer = load_tokenizer(encoder)
    tokenizer.add_tokens(["delibera"])
    tokenizer.backend_tokenizer.enable_truncation(5)  # Some published tokenizers come with these two set.
    tokenizer.backend_tokenizer.enable_padding(length=9)
    tokenizer.save_pretrained(encoder)
    held_out = ["la delibera, la deliberazione", f"Perché {tokenizer.mask_token} ಕನ್ನಡ 😀"]
    corpus = write_corpus(tmp_path / "corpus", TRAIN, {"b": [held_out]})
    out = run(tmp_path, {}, encoder=encoder, corpus=corpus.folder)

    tokenizer = load_tokenizer(encoder)
    assert stored(out) == tokenizer(list(corpus.sentences()))["input_ids"]
    assert stored(out, "held_out") == tokenizer(held_out)["input_ids"]
    assert Sequences(out).domains == {"a": range(80), "b": range(80, 110)}
    figures = read_record(out / "tokens.json")["domains"]["a"]
    assert figures["tokens"] == sum(len(ids) - 2 for ids in stored(out)[:80])
    assert (figures["share"], figures["slow_sentences"]) == (80 / 112, 0)


def test_a_tokenizer_written_in_python_gives_its_own_ids(tmp_path):
    from transformers import PhobertTokenizer

    pieces = [letter + end for letter in "abcdefghilmnopqrstuvz" for end in ("", "@@")]
    (tmp_path / "vocab.txt").write_text("".join(f"{piece} 1\n" for piece in [*pieces, "la", "an@@"]))
    (tmp_path / "bpe.codes").write_text("l a</w> 2\na n 1\n")
    tokenizer = PhobertTokenizer(str(tmp_path / "vocab.txt"), str(tmp_path / "bpe.codes"))
    tokenizer.save_pretrained(tmp_path / "encoder")
    (tmp_path / "encoder/config.json").write_text('{"model_type": "roberta"}')
    corpus = write_corpus(tmp_path / "corpus", {**TRAIN, "c": [["la <mask> banca", "la  banca 😀"]]})
    out = run(tmp_path, {}, encoder=tmp_path / "encoder", corpus=corpus.folder)
    assert stored(out) == tokenizer(list(corpus.sentences()))["input_ids"]
    assert read_record(out / "tokens.json")["domains"]["a"]["slow_sentences"] == 0
    for_a_worker = pickle.loads(pickle.dumps(partial(python_reference, load_tokenizer(tmp_path / "encoder"))))
    assert list(for_a_worker().encode(["la banca"])) == [tokenizer("la banca").input_ids[1:-1]]


def test_joined_sequences_lose_no_token_and_stay_within_the_encoders_limit(encoder, tmp_path):
    texts = [*sentences(50), " ".join(sentences(30, 1)), *sentences(50, 2)]
    corpus = write_corpus(tmp_path / "corpus", {"a": [texts]})
    out = run(tmp_path, {"max_length": 512, "join_sentences": True}, encoder=encoder, corpus=corpus.folder)
    tokenizer, sequences = load_tokenizer(encoder), stored(out)
    specials = (tokenizer.cls_token_id, tokenizer.sep_token_id)
    assert max(map(len, sequences)) == Sequences(out).max_length == 64
    assert len(sequences) < 25
    assert {(ids[0], ids[-1]) for ids in sequences} == {specials}
    text_ids = [token for ids in sequences for token in ids if token not in specials]
    assert text_ids == tokenizer(" ".join(texts), add_special_tokens=False)["input_ids"]
    assert read_record(out / "tokens.json")["domains"]["a"]["cut_sentences"] == 1


@pytest.mark.slow
def test_any_number_of_workers_and_cores_give_the_same_bytes(encoder, tmp_path):
    inputs = {"encoder": encoder, "corpus": write_corpus(tmp_path / "corpus", TRAIN, TRAIN).folder}
    settings = {"join_sentences": True}
    tokenize.share(
        Context(
            "tokenize", TokenizeSettings(**settings), inputs, tmp_path / "many", Allocation(rank=1, ranks=3)
        )
    )
    assert len(contents(tmp_path / "many" / "out")) == 1
    many = run(tmp_path / "many", settings, cpus=2, **inputs)
    assert contents(many) == contents(run(tmp_path / "one", settings, **inputs))


def test_a_tasks_first_unused_split_is_held_out_less_what_is_trained_on(encoder, tmp_path):
    train, dev, test = (
        ["la banca paga", "il comune approva"],
        ["un atto", "la banca paga"],
        ["very good", "bad"],
    )
    inputs = {"encoder": encoder, "task": task_folder(tmp_path, train=train, dev=dev, test=test)}
    tokenizer = load_tokenizer(encoder)

    out = run(tmp_path / "train", {"splits": ["train"]}, **inputs)
    assert (stored(out), stored(out, "held_out")) == (
        tokenizer(train).input_ids,
        tokenizer(dev[:1]).input_ids,
    )
    assert read_record(out / "tokens.json")["held_out"] == {"split": "dev", "also_in_training": 1}

    out = run(tmp_path / "both", {"splits": ["train", "dev"], "max_chars": 10}, **inputs)
    assert stored(out) == tokenizer(["la banca", "il comune", "un atto", "la banca"]).input_ids
    assert stored(out, "held_out") == tokenizer(test).input_ids


def test_with_no_split_left_a_small_share_is_held_out(encoder, tmp_path):
    train = list(dict.fromkeys(sentences(300)))[:200]
    inputs = {"encoder": encoder, "task": task_folder(tmp_path, train=train, dev=train)}
    out = run(tmp_path / "all", {"splits": ["train", "dev"]}, **inputs)
    assert (len(stored(out)), len(stored(out, "held_out"))) == (392, 8)
    assert not any(ids in stored(out) for ids in stored(out, "held_out"))
    with pytest.raises(InputError, match="the task has no test file"):
        run(tmp_path / "test", {"splits": ["test"]}, **inputs)


def test_real_text_gets_a_real_tokenizers_ids(real_data, small_model, tmp_path):
    rows = read_rows(real_data / "dravidian" / "kannada_offensive_dev.csv", Task(train="unused"), True)
    (tmp_path / "kannada.txt").write_text("\n".join(row.text for row in rows))
    domains = {
        "insurance": real_data / "italian" / "insurance" / "it_codes",
        "kannada": tmp_path / "kannada.txt",
    }
    corpus = build(tmp_path / "corpus", domains, repair_accents=True)
    out = run(tmp_path, {}, encoder=small_model, corpus=corpus.folder)
    expected = load_tokenizer(small_model)(list(corpus.sentences()), add_special_tokens=False)["input_ids"]
    assert [token for ids in stored(out) for token in ids[1:-1]] == [
        token for ids in expected for token in ids
    ]
    assert len(expected) > 3000
