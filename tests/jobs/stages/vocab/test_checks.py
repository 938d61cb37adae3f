import pytest
from transformers import AutoTokenizer, RobertaTokenizer

from sarto.configs.errors import SartoError
from sarto.jobs.stages.vocab.stage import check_ids
from sarto.jobs.stages.vocab.subwords import Subwords
from tests.tiny_models import tiny_tokenizer


@pytest.fixture
def saved(tmp_path):
    old = tiny_tokenizer("roberta")
    subwords = Subwords(old)
    terms = [subwords.examine(word) for word in ("delibera", "vigilanza")]
    subwords.save_with(terms, tmp_path)
    return old.backend_tokenizer, terms


def test_a_loader_that_loses_the_terms_is_caught(saved, tmp_path):
    old, terms = saved
    check_ids(old, AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer, terms)
    # Once RoBERTa's own class keeps `ignore_merges`, the result can be saved under it.
    with pytest.raises(SartoError, match="'delibera' is split as"):
        check_ids(old, RobertaTokenizer.from_pretrained(tmp_path).backend_tokenizer, terms)


def test_a_token_with_another_id_is_caught(saved, tmp_path):
    old, terms = saved
    with pytest.raises(SartoError, match="'Ġdelibera' has id"):
        check_ids(old, AutoTokenizer.from_pretrained(tmp_path).backend_tokenizer, terms[::-1])
