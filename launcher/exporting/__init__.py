"""`sarto export`: a model, an encoder or a whole run, as a folder that works elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.models.export import export_encoder, export_model, is_encoder
from sarto.jobs.store.run import PLAN
from sarto.launcher.workspace.runs import Workspace


@dataclass(frozen=True)
class Exported:
    warnings: Sequence[str] = ()
    check: str | None = None
    """How an ONNX export scored against the original, in words."""


def export(
    source: Path,
    folder: Path,
    *,
    onnx: bool = False,
    int8: bool = False,
    max_loss: float | None = None,
    dev: Path | None = None,
    workspace: Workspace | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> Exported:
    """`source` may also be the name of a run in `workspace`. `tell` hears of each long step."""
    options = {"--int8": int8, "--max-loss": max_loss is not None, "--dev": dev}
    if not onnx and (stray := [flag for flag, given in options.items() if given]):
        raise InputError(f"{stray[0]} applies to an ONNX export. Add --onnx.")
    if max_loss is not None and not 0 <= max_loss < float("inf"):
        raise InputError(f"--max-loss is {max_loss}. Give a number of points, 0 or more.")
    if workspace and not source.exists() and (workspace.path / source).exists():
        source = workspace.path / source
    is_run = (source / PLAN).is_file()
    if onnx and (is_run or is_encoder(source)):
        raise InputError(
            f"{source} is {'a run' if is_run else 'an encoder'}, and --onnx takes a fine-tuned model. Name a "
            "run's finetune/GROUP/ENCODER-seedN or ensembles/NAME."
        )
    if onnx:
        from sarto.jobs.models.onnx.export import MAX_LOSS, describe_check, export_onnx

        done = export_onnx(source, folder, int8, MAX_LOSS if max_loss is None else max_loss, dev, tell)
        return Exported(done.warnings, describe_check(done.check) if done.check else None)
    if is_run:
        from sarto.launcher.exporting.run import export_run

        return Exported(export_run(Workspace(source).find_run(source.resolve()), folder, tell))
    (export_encoder if is_encoder(source) else export_model)(source, folder)
    return Exported()
