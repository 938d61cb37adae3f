"""One trial: an encoder fine-tuned on a task with one seed, and scored after each epoch.

The rows that are scored are dev, or for one fold of a cross-validation, that fold's held-out rows.
"""

import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch

from sarto.configs.atomic import follow_umask
from sarto.configs.errors import InputError, SartoError
from sarto.configs.schema.training import Training
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.encoders.device import choose_device, choose_precision, keep_freed_memory
from sarto.jobs.encoders.files.own_code import runs_own_code
from sarto.jobs.encoders.loading import save_tokenizer
from sarto.jobs.models.folder import ModelInfo, write_model_info
from sarto.jobs.models.network.examples import Example, Preparation
from sarto.jobs.models.network.fusion import new_fusion
from sarto.jobs.models.network.heads import Network, forget_other_labels, open_head
from sarto.jobs.models.network.predictor import NetworkPredictor, load_network_predictor, open_preparation
from sarto.jobs.runtime.context import Context
from sarto.jobs.runtime.hidden_package import hidden_package
from sarto.jobs.stages.fold.splits import tuning_split
from sarto.jobs.stages.search.winner import TrialSettings
from sarto.jobs.stages.trial.checkpoints import CheckpointFile, load_checkpoint, save_checkpoint
from sarto.jobs.stages.trial.learner import Learner
from sarto.jobs.stages.trial.loop import EpochLoop
from sarto.jobs.stages.trial.used_rows import UsedRows
from sarto.jobs.sweep.experiment import OnEpoch, TrialLost
from sarto.jobs.tasks.predictions import dev_figures, gold_of, inputs_of, write_predictions


@dataclass(frozen=True)
class TrialResult:
    best_epoch: int
    """Counted from 1. Of equal epochs, the first."""
    score: float
    history: tuple[dict[str, float], ...]
    """Each epoch's dev figures."""
    stopped: bool = False
    """Whether `on_epoch` ended the training."""


def train(
    context: Context[TrialSettings],
    training: Training,
    encoder: Path,
    out: Path | None,
    on_epoch: OnEpoch | None = None,
    examples: Callable[[Preparation], list[Example]] | None = None,
) -> TrialResult:
    """Train, or continue from the checkpoint in the scratch, and write the best epoch's model to `out`.

    `on_epoch` gets each epoch's number and dev figures once they are saved, and again if the trial resumes
    from there. It returns False to end the training early. Without `out`, the test split is never read.
    `examples` gives what to learn from, in place of train with its labels.
    """
    trial = FineTuning(context, training, encoder, out)
    threads_before = torch.get_num_threads()
    torch.set_num_threads(context.allocation.cpus_per_trial)
    try:
        return trial.run(on_epoch, examples(trial.preparation) if examples else None)
    except torch.OutOfMemoryError as error:
        raise TrialLost(
            "it ran out of GPU memory, and smaller micro-batches cannot help. Raise the site's "
            "`gpus_per_trial`, ask for a larger GPU, or lower `max_length`."
        ) from error
    finally:
        torch.set_num_threads(threads_before)
        if trial.gpu:  # Other trials may share the card.
            torch.cuda.empty_cache()


class FineTuning:
    def __init__(
        self, context: Context[TrialSettings], training: Training, encoder: Path, out: Path | None
    ) -> None:
        self.training, self.encoder, self.out = training, encoder, out
        self.seed, self.monitor = context.settings.seed, context.monitor
        self.head_seed = self.seed if context.settings.head_seed is None else context.settings.head_seed
        self.data = open_task(context.inputs["task"])
        self.scored = tuning_split(self.data)
        if reason := training.unfit_for(self.data.kind):
            raise InputError(f"Cannot fine-tune on this task: {reason}.")
        self.preparation = open_preparation(encoder, self.data.kind, training)
        self.gpu = context.allocation.gpus_per_trial > 0
        self.device = choose_device(self.gpu)
        self.checkpoints, self.record = context.scratch / "checkpoint", (out or context.scratch) / "record"
        self.last = CheckpointFile(self.checkpoints / "last.pt", training.checkpoint_every, self._best_of)
        self.last_of_refit = CheckpointFile(self.checkpoints / "refit.pt", training.checkpoint_every)
        settings = training.model_dump(mode="json", exclude={"checkpoint_every"})
        settings["precision"] = choose_precision(training.precision, self.device)
        self.info = ModelInfo.for_task(self.data, training.model, settings, seed=self.seed)

    def run(self, on_epoch: OnEpoch | None, examples: list[Example] | None = None) -> TrialResult:
        network, result = self._pick_epoch(on_epoch, examples or self._labelled("train"))
        if (out := self.out) is None:
            return result
        if (best := load_checkpoint(file := self._best_file(result.best_epoch))) is None:
            raise SartoError(f"{file} was damaged during the training. Run again to train that epoch again.")
        if self.training.refit:
            del network
            network = self._refit(result.best_epoch)
        else:
            network.load_state_dict(best.pop("network"))
        self._export(network, result.best_epoch, out)
        del network
        # After a refit these are still the first fit's, as the second has learnt dev's labels.
        write_predictions(out, self.data, self.scored, best["probabilities"].numpy())
        if others := [split for split in self.data.predicted if split != self.scored]:
            predictor = load_network_predictor(out, self.gpu)
            for split in others:
                self.monitor.note(phase=f"predicting {split}")
                probabilities = predictor.probabilities(inputs_of(self.data, split), self.monitor.check)
                write_predictions(out, self.data, split, probabilities)
        return result

    def _pick_epoch(self, on_epoch: OnEpoch | None, examples: list[Example]) -> tuple[Network, TrialResult]:
        dev = self.preparation.examples(inputs_of(self.data, self.scored))
        learner = self._learner(examples, dev)
        epochs = self.training.epochs
        with EpochLoop(learner, epochs, self.last, self.record, self.monitor, "train") as loop:
            history = loop.history
            while True:
                go_on = on_epoch(len(history), history[-1]) if on_epoch and history else True
                if len(history) == epochs or not go_on or self._out_of_patience(history):
                    return learner.network, replace(_result(history), stopped=not go_on)
                loop.train_through(len(history) + 1)
                self._end_epoch(loop, dev)

    def _out_of_patience(self, history: Sequence[dict[str, float]]) -> bool:
        patience = self.training.patience
        return bool(patience and history and len(history) - _result(history).best_epoch >= patience)

    def _end_epoch(self, loop: EpochLoop, dev: Sequence[Example]) -> None:
        network = loop.learner.network
        self.monitor.note(phase="scoring")
        probabilities = NetworkPredictor(self.info, self.preparation, network).infer(dev, self.monitor.check)
        figures = dev_figures(self.data, probabilities, self.training.metric, self.scored)
        loop.history.append(figures)
        epoch, best_epoch = len(loop.history), _result(loop.history).best_epoch
        scores = ", ".join(f"{name} {value:.4f}" for name, value in figures.items() if name != "score")
        print(f"epoch {epoch} of {self.training.epochs}, on {self.scored}: {scores}", flush=True)
        loop.curves.add(loop.learner.step, epoch=epoch, **{f"dev_{name}": v for name, v in figures.items()})
        if self.out and epoch == best_epoch:
            weights = None if self.training.refit else network.state_dict()
            best = {"network": weights, "probabilities": torch.from_numpy(probabilities)}
            save_checkpoint(self._best_file(epoch), best)
        self.last_of_refit.remove()  # After a fallback, another epoch may turn out the best.
        loop.save()
        needed = {self._best_of(loop.history), self._best_of(loop.history[:-1])}  # By the two checkpoints.
        for file in set(self.checkpoints.glob("best-*.pt")) - needed:
            file.unlink()

    def _refit(self, epochs: int) -> Network:
        """The same schedule, stopped at the same epoch: that is what the dev score vouches for."""
        learner = self._learner(self._labelled("train") + self._labelled("dev"))
        checkpoint, record = self.last_of_refit, self.record / "refit"
        with EpochLoop(learner, epochs, checkpoint, record, self.monitor, "refit") as loop:
            for epoch in range(learner.step // learner.steps_per_epoch + 1, epochs + 1):
                loop.train_through(epoch)
                loop.save()
        return learner.network

    def _learner(self, examples: list[Example], scored: Sequence[Example] = ()) -> Learner:
        torch.manual_seed(self.head_seed)
        kind = self.preparation.kind
        columns = kind.columns(self.data.labels)
        network: Network
        if self.training.model == "fusion":
            network = new_fusion(self.encoder, examples, len(columns), self.training)
        else:
            network = open_head(self.encoder, self.data.kind, columns, self.training)
            forget_other_labels(network, self.encoder)
            if self.training.head == "pooler":
                network.encoder.take_pooler(self.encoder)
        ids = chain.from_iterable(example.ids for example in chain(examples, scored))
        if network.encoder.has_plain_table:
            network.stock.set_input_embeddings(UsedRows(network.stock.get_input_embeddings(), ids))
        if self.device.type == "cpu":
            keep_freed_memory()
        return Learner(network.to(self.device), examples, len(columns), self.training, self.seed, kind)

    def _labelled(self, split: str) -> list[Example]:
        inputs, gold = inputs_of(self.data, split), gold_of(self.data, split)
        return self.preparation.examples(inputs, self.preparation.kind.targets(self.data.labels, gold))

    def _export(self, network: Network, best_epoch: int, out: Path) -> None:
        if isinstance(table := network.cpu().stock.get_input_embeddings(), UsedRows):
            network.stock.set_input_embeddings(table.whole())
        # Written aside, so that a kill cannot leave a library's temporary files in the result.
        aside = self.checkpoints / "model"
        shutil.rmtree(aside, ignore_errors=True)
        # Where Accelerate is installed, it would import DeepSpeed only to see whether that wraps the model.
        with nullcontext() if runs_own_code(self.encoder) else hidden_package("deepspeed"):
            network.save(aside)
        follow_umask(aside)
        tokenizer = self.preparation.tokenizer
        tokenizer.model_max_length = self.preparation.limit
        save_tokenizer(tokenizer, aside)
        out.mkdir(parents=True, exist_ok=True)
        for file in aside.iterdir():
            shutil.move(file, out / file.name)
        write_model_info(out, replace(self.info, best_epoch=best_epoch))

    def _best_of(self, history: Sequence[dict[str, float]]) -> Path | None:
        """A sweep's trial keeps no best epoch."""
        return self._best_file(_result(history).best_epoch) if self.out and history else None

    def _best_file(self, epoch: int) -> Path:
        return self.checkpoints / f"best-{epoch}.pt"


def _result(history: Sequence[dict[str, float]]) -> TrialResult:
    scores = [figures["score"] for figures in history]
    return TrialResult(scores.index(max(scores)) + 1, max(scores), tuple(history))
