import numpy as np
import pytest
import torch

from sarto.configs.errors import SartoError
from sarto.jobs.encoders.device import CPU
from sarto.jobs.encoders.loading import load_masked_lm, load_tokenizer
from sarto.jobs.stages.pretrain.cpu_loss import CpuLoss
from sarto.jobs.stages.pretrain.fitting import largest_that_fits
from sarto.jobs.stages.pretrain.masking import Masker
from sarto.jobs.stages.pretrain.model import MaskedLoss, _aligned_loss
from tests.jobs.stages.pretrain.reference import stock_loss
from tests.tiny_models import FAMILIES, sentences, tiny_model


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tied", [True, False])
def test_loss_and_gradients_equal_stock(tmp_path, family, tied):
    tokenizer = load_tokenizer(tiny_model(tmp_path, family, dropout=0.0, tie_word_embeddings=tied))
    ours, stock = load_masked_lm(tmp_path).train(), load_masked_lm(tmp_path).train()
    texts = [np.array(ids) for ids in tokenizer(sentences(9, longest=50)).input_ids]
    batch = Masker.of(tokenizer, len(tokenizer), 0.15).mask(texts, np.arange(9), "key")
    losses = MaskedLoss(ours, CPU, torch.float32)(batch) / batch.masked, stock_loss(stock, batch)
    sum(losses).backward()
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*({n: w.grad for n, w in model.named_parameters()} for model in (ours, stock)))


@pytest.mark.parametrize("loss", [_aligned_loss, CpuLoss(torch.nn.Embedding(1, 1), torch.zeros(1))])
def test_both_output_layers_equal_plain_cross_entropy(loss):
    torch.manual_seed(0)
    inputs = [torch.randn(size, requires_grad=True) for size in ((4, 8), (101, 8), (101,))]
    targets = torch.tensor([100, -100, 0, 7])
    plain = torch.nn.functional.cross_entropy(torch.nn.functional.linear(*inputs), targets, reduction="sum")
    outcomes = ([value, *torch.autograd.grad(3 * value, inputs)] for value in (loss(*inputs, targets), plain))
    torch.testing.assert_close(*outcomes)


def test_a_tied_table_keeps_the_output_layers_gradient_and_is_not_copied():
    words = torch.nn.Embedding(101, 8)
    loss = CpuLoss(words, words.weight)(
        words(torch.tensor([3, 3, 9])), words.weight, torch.zeros(101), torch.tensor([0, 3, 7])
    )
    made = []
    loss.grad_fn.register_hook(lambda gradients, _: made.append(gradients[1].data_ptr()))
    loss.backward()
    assert made == [words.weight.grad.data_ptr()]


def test_a_micro_batch_is_halved_until_it_fits_or_the_setting_is_named(caplog):
    def attempt(tokens):
        if tokens > 600:
            raise torch.OutOfMemoryError

    assert largest_that_fits(attempt, 4096, longest=512) == 512
    assert "4096 tokens do not fit" in caplog.text
    with pytest.raises(SartoError, match=r"pretrain\.max_length"):
        largest_that_fits(attempt, 4096, longest=700)
