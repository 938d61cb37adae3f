"""Base models as people really save them."""

import json
import pickle
import shutil
import sys
from fnmatch import fnmatch

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from sarto.configs.errors import InputError
from sarto.jobs.encoders.files.checks import check_model
from sarto.jobs.encoders.files.model_types import masked_model_types
from sarto.jobs.encoders.files.weights import read_shapes
from sarto.jobs.encoders.loading import load_encoder, load_tokenizer
from sarto.jobs.stages.base import SMALL_FILES
from tests.tiny_models import FAMILIES, UNLISTED, tiny_model, tiny_phobert
from tests.user import User

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 17739144\n"


def check(folder):
    return check_model(folder, "model", trusted=False)


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps({k: v for k, v in config.items() if v is not None}))


def add_token(folder, special=False):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["zorblat"], special_tokens=special)
    tokenizer.save_pretrained(folder)


def rename_weights(folder, prefix):
    file = folder / "model.safetensors"
    save_file({prefix + name: weight for name, weight in load_file(file).items()}, file)


def as_pickle(folder, **options):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin", **options)
    (folder / "model.safetensors").unlink()
    return folder / "pytorch_model.bin"


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-100])


def only_vocab_txt(folder, change=str):
    """As SciBERT and BioBERT ship."""
    vocab = load_tokenizer(folder).get_vocab()
    for file in folder.glob("tokenizer*"):
        file.unlink()
    tokens = (token if token.startswith("[") else change(token) for token in sorted(vocab, key=vocab.get))
    (folder / "vocab.txt").write_text("".join(f"{token}\n" for token in tokens))
    return folder


def lengthen_vocab_txt(folder):
    with (only_vocab_txt(folder) / "vocab.txt").open("a") as file:
        file.write("zorblat\n")


FAULTS = {
    "added-tokens-not-resized": (add_token, r"more tokens .* than the model has embedding rows .*'zorblat'"),
    "longer-vocab-txt": (lengthen_vocab_txt, "more tokens .*'zorblat'"),
    "config-without-model-type": (
        lambda f: edit_config(f, model_type=None),
        'Add "model_type" to its config',
    ),
    "lfs-pointer": (lambda f: (f / "model.safetensors").write_text(POINTER), "safetensors is a Git LFS"),
    "lfs-pickle": (lambda f: as_pickle(f).write_text(POINTER), "bin is a Git LFS"),
    "lfs-tokenizer": (lambda f: (f / "tokenizer.json").write_text(POINTER), "json is a Git LFS"),
    "lfs-sentencepiece": (lambda f: (f / "spiece.model").write_text(POINTER), "model is a Git LFS"),
    "cut-download": (lambda f: cut_short(f / "model.safetensors"), "damaged or incomplete"),
    "cut-pickle": (lambda f: cut_short(as_pickle(f)), "damaged or incomplete"),
    "data-parallel": (lambda f: rename_weights(f, "module."), "unexpected names, such as module.bert"),
    "another-type": (lambda f: edit_config(f, model_type="roberta"), "unexpected names, such as bert"),
    "more-layers": (lambda f: edit_config(f, num_hidden_layers=3), "no weights named bert.encoder.layer.2"),
    "other-vocab-size": (lambda f: edit_config(f, vocab_size=9999), "says `vocab_size` 9,999"),
    "renamed-file": (lambda f: (f / "model.safetensors").rename(f / "model_best.safetensors"), "Rename"),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("sound"))


@pytest.fixture
def model(sound, tmp_path):
    return shutil.copytree(sound, tmp_path / "model")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(model, fault):
    spoil, message = FAULTS[fault]
    spoil(model)
    with pytest.raises(InputError, match=message):
        check(model)


@pytest.mark.parametrize("family", [*FAMILIES, *UNLISTED])
def test_each_family_passes_with_or_without_a_head_and_not_in_a_wrapper(tmp_path, family):
    assert check(tiny_model(tmp_path, family)) == []
    load_encoder(tmp_path, "none").stock.save_pretrained(tmp_path)
    assert check(tmp_path) == []
    add_token(tmp_path, special=True)
    assert "'zorblat' would fail" in check(tmp_path)[0]
    rename_weights(tmp_path, "0.auto_model.")
    with pytest.raises(InputError, match="unexpected names"):
        check(tmp_path)
    with pytest.raises(InputError, match="weights are missing"):
        load_encoder(tmp_path, "none")


def test_a_training_checkpoint_is_not_taken_for_a_model(tmp_path):
    file = as_pickle(tiny_model(tmp_path, "electra"))
    torch.save({"epoch": 3, "state_dict": torch.load(file)}, file)
    with pytest.raises(InputError, match=r"unexpected names, such as state_dict\.electra"):
        check(tmp_path)


@pytest.mark.parametrize("zipped", [True, False])
def test_shapes_are_read_from_both_of_torchs_formats(model, zipped):
    expected = {name: weight.shape for name, weight in load_file(model / "model.safetensors").items()}
    as_pickle(model, _use_new_zipfile_serialization=zipped)
    assert read_shapes(model) == expected


def test_nothing_that_a_pickle_names_is_run(model):
    class Writer:
        def __reduce__(self):
            return open, (str(model / "written"), "w")

    as_pickle(model).write_bytes(pickle.dumps({"weight": Writer()}) * 4)
    assert read_shapes(model) == {"weight": ()}
    assert not (model / "written").exists()


def test_all_shards_are_read_and_a_missing_one_is_named(sound, tmp_path):
    load_encoder(sound, "masked").stock.save_pretrained(tmp_path, max_shard_size="40KB")
    assert read_shapes(tmp_path) == read_shapes(sound)
    (shard := max(tmp_path.glob("model-*"))).unlink()
    with pytest.raises(InputError, match=f"{shard.name} is missing"):
        read_shapes(tmp_path)


def test_case_is_kept_only_for_a_cased_vocabulary_whose_files_leave_it_open(model):
    assert "cased vocab.txt" in check(only_vocab_txt(model))[0]
    assert load_tokenizer(model).tokenize("È A") == ["[UNK]", "A"]
    (model / "tokenizer_config.json").write_text('{"do_lower_case": true}')
    assert (check(model), load_tokenizer(model).tokenize("A")) == ([], ["a"])
    assert (check(only_vocab_txt(model, str.lower)), load_tokenizer(model).tokenize("A")) == ([], ["a"])


@pytest.mark.slow
def test_the_login_node_knows_the_types_and_tokenizer_files_that_transformers_does():
    from transformers.models.auto import modeling_auto, tokenization_auto

    assert masked_model_types() == set(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES)
    classes = {tokenization_auto.TOKENIZER_MAPPING_NAMES.get(name) for name in masked_model_types()}
    classes |= {"PhobertTokenizer", "BertweetTokenizer", "BertJapaneseTokenizer", "BartphoTokenizer"}
    files = {
        file for name in classes - {None} for file in getattr(transformers, name).vocab_files_names.values()
    }
    assert "bpe.codes" in files
    assert [file for file in files if not any(fnmatch(file, pattern) for pattern in SMALL_FILES)] == []


@pytest.mark.slow
def test_the_command_checks_and_copies_bases_without_torch(model, tmp_path):
    user = User(tmp_path)
    as_pickle(only_vocab_txt(model))
    (model / "model_quantized.safetensors").touch()
    tiny_phobert(tmp_path / "pho")
    (tiny_model(tmp_path / "cloned", "electra") / "model.safetensors").write_text(POINTER)
    recipe = user.write({"encoders": {"e": {"base": "./model"}, "pho": {"base": "./pho"}}})
    main = "import sys; sys.modules['torch'] = None; from sarto.launcher.cli import main; main()"
    command = sys.executable, "-c", main, "run", recipe, "encoders.e.base=./cloned", "--dry-run"
    refusal = user.shell(*command, status=2).stderr
    assert "encoders.e.base" in refusal
    assert "Git LFS pointer" in refusal

    assert "cased vocab.txt" in user.sarto("run", recipe).stderr
    stored = user.workspace / "recipe/encoders"
    assert transformers.AutoTokenizer.from_pretrained(stored / "e").tokenize("A") == ["A"]
    assert read_shapes(stored / "e") == read_shapes(model)
    assert load_tokenizer(stored / "pho").tokenize("la banca") == ["la", "banca"]
