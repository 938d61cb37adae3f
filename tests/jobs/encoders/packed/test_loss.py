import numpy as np
import pytest
import torch

from sarto.jobs.encoders.device import CPU
from sarto.jobs.encoders.loading import load_masked_lm, load_tokenizer
from sarto.jobs.encoders.packed.cpu_loss import CpuLoss
from sarto.jobs.encoders.packed.encoder import aligned_loss
from sarto.jobs.encoders.stock import StockEncoder
from sarto.jobs.stages.pretrain.masking import Masker
from tests.jobs.stages.pretrain.reference import stock_loss
from tests.tiny_models import FAMILIES, sentences, tiny_model


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tied", [True, False])
def test_loss_and_gradients_of_both_paths_equal_transformers_own(tmp_path, family, tied, library):
    tokenizer = load_tokenizer(tiny_model(tmp_path, family, dropout=0.0, tie_word_embeddings=tied))
    packed, other, plain = (load_masked_lm(tmp_path) for _ in range(3))
    texts = [np.array(ids) for ids in tokenizer(sentences(9, longest=50)).input_ids]
    batch = Masker.of(tokenizer, len(tokenizer), 0.15).mask(texts, np.arange(9), "key")
    expected = stock_loss(plain.stock.train(), batch)
    expected.backward()
    for encoder in (packed, StockEncoder(other.stock, other.family, tmp_path, []).probed(masked=True)):
        loss = encoder.masked_loss(CPU, torch.float32).train()(batch) / batch.masked
        loss.backward()
        torch.testing.assert_close(loss, expected)
        torch.testing.assert_close(
            *({n: w.grad for n, w in e.stock.named_parameters()} for e in (encoder, plain))
        )


def test_each_path_says_why_it_is_not_compiled(tmp_path):
    packed = load_masked_lm(tiny_model(tmp_path))
    stock = StockEncoder(packed.stock, packed.family, tmp_path, [])
    assert "fused attention" in packed.masked_loss(CPU, torch.float32).use_compiled(64)
    assert "type 'bert'" in stock.masked_loss(CPU, torch.float32).use_compiled(64)


@pytest.mark.parametrize("loss", [aligned_loss, CpuLoss(torch.nn.Embedding(1, 1), torch.zeros(1))])
def test_both_output_layers_equal_plain_cross_entropy(loss, library):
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
