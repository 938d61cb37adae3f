"""The fast path against a plain loop over stock transformers, with dropout off."""

import copy
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, get_linear_schedule_with_warmup

from sarto.configs.schema.training import Training
from sarto.jobs.encoders import families, optimizing
from sarto.jobs.encoders.loading import load_tokenizer
from sarto.jobs.encoders.stock import StockEncoder
from sarto.jobs.models.network.examples import fusion_examples
from sarto.jobs.models.network.fusion import new_fusion
from sarto.jobs.models.network.heads import open_head
from sarto.jobs.models.network.predictor import load_network_predictor, open_preparation
from sarto.jobs.stages.trial.learner import Learner
from sarto.jobs.stages.trial.used_rows import UsedRows
from sarto.jobs.tasks.classification import Classification
from sarto.jobs.tasks.kind import TaskKind
from tests.tiny_models import FAMILIES, UNLISTED, on_the_stock_path, sentences, tiny_model
from tests.tiny_tasks import classification_task, entity_task, fit

CLASSES = ["a", "b", "c"]
TRAINING = Training(epochs=2, batch_size=4, lr=1e-3, weight_decay=5, warmup_ratio=0.3, max_grad_norm=0.5)


def labelled(encoder, kind, count=10):
    texts = sentences(count, longest=20)
    inputs = [text.split() for text in texts] if kind == "ner" else texts
    draw = np.random.default_rng(0)
    examples = open_preparation(encoder, kind, TRAINING).examples(inputs)
    return [replace(e, targets=draw.choice(3, e.outputs, p=[0.6, 0.25, 0.15]).tolist()) for e in examples]


def fast_learner(network, examples, training):
    ids = chain.from_iterable(example.ids for example in examples)
    network.stock.set_input_embeddings(UsedRows(network.stock.get_input_embeddings(), ids))
    return Learner(network, examples, len(CLASSES), training, 1, Classification())


def stock_loss(model, batch, kind, weight=None):
    rows = [torch.tensor(example.ids) for example in batch]
    ids = pad_sequence(rows, batch_first=True, padding_value=model.config.pad_token_id)
    labels = torch.tensor([example.targets[0] for example in batch])
    if kind == "ner":
        labels = torch.full_like(ids, -100)
        for row, example in enumerate(batch):
            labels[row, list(example.reads)] = torch.tensor(example.targets)
    output = model(ids, attention_mask=ids != model.config.pad_token_id, labels=labels)
    if weight is None:
        return output.loss
    return torch.nn.CrossEntropyLoss(weight)(output.logits.flatten(0, -2), labels.flatten())


@pytest.mark.parametrize("kind", ["classification", "ner"])
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *((family, {}) for family in FAMILIES),
        *((f"stock {family}", {"micro_batch_tokens": 40}) for family in ("roberta", *UNLISTED)),
        ("bert", {"micro_batch_tokens": 20, "layer_decay": 0.7}),
        ("xlm-roberta", {"micro_batch_tokens": 20, "class_weights": "balanced"}),
    ],
)
def test_training_gives_the_losses_and_weights_of_stock_transformers(
    tmp_path, monkeypatch, family, changes, kind
):
    path, _, family = family.rpartition(" ")
    if path:
        monkeypatch.setitem(families.FAMILIES, family, on_the_stock_path(family))
    training = TRAINING.model_copy(update=changes)
    encoder = tiny_model(tmp_path, family, dropout=0)
    examples = labelled(encoder, kind)
    torch.manual_seed(0)
    network = open_head(encoder, kind, CLASSES, training)
    stock = copy.deepcopy(network.stock).train()
    table_before = stock.get_input_embeddings().weight.detach().clone()
    learner = fast_learner(network, examples, training)

    spared = ("bias", "LayerNorm.weight", "norm.weight")
    below_top = {"bert.embeddings.": 2, "bert.encoder.layer.0.": 1}
    groups = [
        {
            "params": [weight],
            "weight_decay": 0 if name.endswith(spared) else training.weight_decay,
            "lr": training.lr
            * training.layer_decay ** sum(n for at, n in below_top.items() if name.startswith(at)),
        }
        for name, weight in stock.named_parameters()
    ]
    optimizer = torch.optim.AdamW(groups, lr=training.lr)
    schedule = get_linear_schedule_with_warmup(optimizer, 2, 6)
    weight = None
    if training.class_weights == "balanced":
        targets = [target for example in examples for target in example.targets]
        weight = torch.tensor(compute_class_weight("balanced", classes=np.arange(3), y=targets)).float()
    for step in range(6):
        loss = stock_loss(stock, learner.batch(step), kind, weight)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(stock.parameters(), training.max_grad_norm)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        assert learner.advance(lambda: None).item() == pytest.approx(loss.item(), abs=1e-5)

    used = network.stock.get_input_embeddings()
    assert len(used.weight) < len(table_before) / 2
    network.stock.set_input_embeddings(used.whole())
    trained, expected = network.stock.state_dict(), stock.state_dict()
    # Softmax ignores a key's bias. Its gradient is rounding error, which Adam scales up to full steps.
    for name in [name for name in expected if name.endswith(("key.bias", "k_lin.bias", "attn.k.bias"))]:
        del trained[name], expected[name]
    torch.testing.assert_close(trained, expected, atol=2e-5, rtol=0)
    assert (stock.get_input_embeddings().weight[-1] - table_before[-1]).abs().max() > 1e-3, "decay is visible"


@pytest.mark.parametrize("family", FAMILIES)
def test_fusion_has_the_same_loss_and_gradients_on_both_paths(tmp_path, monkeypatch, family):
    encoder, training = tiny_model(tmp_path, family, dropout=0), Training(model="fusion", head_dropout=0)
    examples = fusion_examples(sentences(4), load_tokenizer(encoder), training, 64)
    outcomes, paths = [], set()
    for entry in (families.FAMILIES[family], on_the_stock_path(family)):
        monkeypatch.setitem(families.FAMILIES, family, entry)
        torch.manual_seed(0)
        network = new_fusion(encoder, examples, 3, training).train()
        loss = torch.nn.functional.cross_entropy(network(examples), torch.tensor([0, 1, 2, 0]))
        outcomes.append([loss, *torch.autograd.grad(loss, list(network.parameters()))])
        paths.add(type(network.encoder))
    assert len(paths) == 2
    torch.testing.assert_close(*outcomes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "make_task", "settings"),
    [
        ("electra", classification_task, {"head_dropout": 0.05}),
        ("modernbert", entity_task, {}),
        ("modernbert", classification_task, {"model": "fusion"}),
        ("roberta", classification_task, {"head": "pooler"}),
    ],
)
def test_a_whole_trial_learns_on_the_stock_path(tmp_path, monkeypatch, family, make_task, settings):
    monkeypatch.setitem(families.FAMILIES, family, on_the_stock_path(family))
    encoder, task = tiny_model(tmp_path / "encoder", family), make_task(tmp_path / "data")[0]
    assert fit(task, encoder, tmp_path, epochs=5, **settings).score > 0.9
    assert isinstance(load_network_predictor(tmp_path / "out", gpu=False).network.encoder, StockEncoder)


def in_fp16(monkeypatch, network, examples):
    """Users get fp16 on GPUs only, but a CPU overflows in it just the same."""
    monkeypatch.setattr("sarto.jobs.stages.trial.learner.choose_dtype", lambda *_: torch.float16)
    return fast_learner(copy.deepcopy(network), examples, TRAINING)


def test_an_overflow_lowers_the_loss_scale_and_costs_no_batch(tmp_path, monkeypatch):
    encoder = tiny_model(tmp_path, dropout=0)
    examples, network = (
        labelled(encoder, "classification"),
        open_head(encoder, "classification", CLASSES, TRAINING),
    )
    exact = fast_learner(copy.deepcopy(network), examples, TRAINING)
    monkeypatch.setattr(optimizing, "FP16_LOSS_SCALE", 2.0**22)
    half = in_fp16(monkeypatch, network, examples)
    for _ in range(6):
        assert half.advance(lambda: None).item() == pytest.approx(
            exact.advance(lambda: None).item(), abs=0.005
        )
    assert 1 < half.state()["scaler"]["scale"] < 2**22


def test_the_loss_scale_resumes_from_the_state_of_torchs_scaler(tmp_path, monkeypatch):
    """Checkpoints of Sarto 0.1 hold that."""
    encoder = tiny_model(tmp_path)
    network = open_head(encoder, "classification", CLASSES, TRAINING)
    learner = in_fp16(monkeypatch, network, labelled(encoder, "classification"))
    learner.restore(learner.state() | {"scaler": torch.amp.GradScaler("cpu", 512.0).state_dict()})
    learner.advance(lambda: None)
    assert learner.state()["scaler"] == {"scale": 512}


def test_the_task_kind_gives_the_loss(tmp_path):
    class Doubled(TaskKind):
        def loss(self, logits, targets, weights):
            return 2 * super().loss(logits, targets, weights)

    encoder = tiny_model(tmp_path)
    network, examples = open_head(encoder, "ner", CLASSES, TRAINING), labelled(encoder, "ner")
    plain, doubled = (
        Learner(copy.deepcopy(network), examples, 3, TRAINING, 1, kind).advance(lambda: None)
        for kind in (TaskKind(), Doubled())
    )
    assert doubled == 2 * plain


def test_an_epoch_has_every_example_once_and_the_next_another_order(tmp_path):
    encoder = tiny_model(tmp_path)
    examples = labelled(encoder, "classification")
    learner = Learner(
        open_head(encoder, "classification", CLASSES, TRAINING), examples, 3, TRAINING, 1, Classification()
    )
    first, second = (
        [id(e) for step in steps for e in learner.batch(step)] for steps in ([0, 1, 2], [3, 4, 5])
    )
    assert sorted(first) == sorted(second) == sorted(map(id, examples))
    assert first != second


@pytest.mark.parametrize("family", ["bert", "xlm-roberta"])
def test_the_pooler_head_is_dropout_and_a_linear_layer_on_the_encoders_pooler_output(tmp_path, family):
    base = AutoModel.from_pretrained(tiny_model(tmp_path, family, dropout=0))
    base.save_pretrained(tmp_path / "pooled")
    training = Training(head="pooler", head_dropout=0.25)
    network = open_head(tmp_path / "pooled", "classification", CLASSES, training).train()
    network.encoder.take_pooler(tmp_path / "pooled")
    example = labelled(tmp_path, "classification")[0]
    linear = network.stock.classifier if family == "bert" else network.stock.classifier.out_proj
    pooled = base(torch.tensor([example.ids])).pooler_output
    torch.manual_seed(3)
    expected = linear(torch.nn.functional.dropout(pooled, 0.25))
    torch.manual_seed(3)
    torch.testing.assert_close(network([example]), expected)


def test_the_head_can_have_a_rate_of_its_own(tmp_path):
    encoder = tiny_model(tmp_path)
    training = Training(lr=1e-5, head_lr=1e-2, warmup_ratio=0, weight_decay=0)
    network = open_head(encoder, "classification", CLASSES, training)
    before = copy.deepcopy(network.stock.state_dict())
    Learner(network, labelled(encoder, "classification"), 3, training, 1, Classification()).advance(
        lambda: None
    )
    # Adam's first step moves a weight by the learning rate.
    moved = {name: (w - before[name]).abs().max().item() for name, w in network.stock.state_dict().items()}
    assert moved["classifier.weight"] == pytest.approx(1e-2, rel=0.01)
    assert moved["bert.pooler.dense.weight"] == pytest.approx(1e-5, rel=0.01)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("kind", ["classification", "ner"])
def test_a_gpu_follows_the_cpus_losses(tmp_path, kind, precision):
    encoder = tiny_model(tmp_path, dropout=0)
    examples = labelled(encoder, kind)
    network = open_head(encoder, kind, CLASSES, TRAINING)
    on_gpu = copy.deepcopy(network)
    ids = chain.from_iterable(example.ids for example in examples)
    on_gpu.stock.set_input_embeddings(UsedRows(on_gpu.stock.get_input_embeddings(), ids))
    gpu = Learner(
        on_gpu.cuda(), examples, 3, TRAINING.model_copy(update={"precision": precision}), 1, Classification()
    )
    cpu = fast_learner(network, examples, TRAINING)
    for _ in range(6):
        expected = cpu.advance(lambda: None).item()
        assert gpu.advance(lambda: None).item() == pytest.approx(
            expected, abs=1e-4 if precision == "fp32" else 0.1
        )
