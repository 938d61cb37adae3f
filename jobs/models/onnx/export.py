"""A model as a folder that runs without torch, checked against the original."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError, SartoError
from sarto.configs.records import write_record
from sarto.configs.task_kinds import METRICS
from sarto.corpus.labelled.folder import open_task
from sarto.jobs.encoders.files.weights import weight_files
from sarto.jobs.models.card import CARD_FILE, as_onnx_card
from sarto.jobs.models.ensemble import member_folders
from sarto.jobs.models.export import copy_model, new_folder
from sarto.jobs.models.folder import ONNX_RECORD, model_at, read_model_info
from sarto.jobs.models.lineage import is_refitted, task_of
from sarto.jobs.models.loading import load_predictor
from sarto.jobs.models.onnx import ONNX_FILE, require
from sarto.jobs.models.onnx.record import OnnxCheck
from sarto.jobs.models.stream import evaluate_file
from sarto.jobs.tasks.predictions import gold_of, inputs_of
from sarto.jobs.tasks.records import Scores
from sarto.jobs.tasks.scored_split import headline

CHECK_FILE = "onnx_check.json"
MAX_LOSS = 1.0

Scorer = Callable[[Path], Scores]


@dataclass(frozen=True)
class OnnxExport:
    check: OnnxCheck | None
    warnings: list[str]


def export_onnx(
    model: Path,
    folder: Path,
    int8: bool = False,
    max_loss: float = MAX_LOSS,
    dev: Path | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> OnnxExport:
    """An ensemble has each of its encoders converted, and is checked as a whole."""
    info, warnings = read_model_info(model := model_at(model)), list[str]()
    networks = _convertible(model)
    require("onnx", "onnxruntime", "onnxscript")
    score = _scorer(model, dev, warnings)
    if int8 and not score:
        raise InputError(
            f"{model} is outside its workspace, so there is no dev set to check int8 on. Name a labelled "
            "file with --dev."
        )
    with new_folder(folder) as aside:
        copy_model(model, aside)
        if score:
            tell("Scoring the original")
            original = score(model)
        for number, (network, place) in enumerate(networks, 1):
            tell("Converting to ONNX" + f" ({number} of {len(networks)})" * (len(networks) > 1))
            _convert(network, aside / place, int8)
        check = None
        if score:
            tell("Scoring the export")
            check = compare_scores(
                info.kind.leading(info.settings.get("metric")), original, score(aside), max_loss
            )
            if not check["loss"] <= max_loss:
                advice = "Leave out --int8, or raise" if int8 else "To accept that, raise"
                raise SartoError(f"Nothing was exported. {describe_check(check)} {advice} --max-loss.")
            write_record(aside / CHECK_FILE, check)
        for place in {Path(), *(place for _, place in networks)}:
            card = aside / place / CARD_FILE
            about = _about(int8, (aside / place / ONNX_FILE).exists(), None if place.parts else check)
            card.write_text(as_onnx_card(card.read_text(encoding="utf-8"), list(about)), encoding="utf-8")
    return OnnxExport(check, list(dict.fromkeys(warnings)))


def compare_scores(
    metric: str, original: Mapping[str, Any], exported: Mapping[str, Any], max_loss: float
) -> OnnxCheck:
    """A point is 0.01 of a score or a correlation, and 1% of the original's error."""
    measure, before, after = METRICS[metric], original[metric], exported[metric]
    unit = max(before, 1e-9) if measure.unit == "error" else 1
    loss = round(100 * measure.gain(before - after) / unit, 4) + 0.0
    return OnnxCheck(
        metric=metric, rows=original["rows"], original=before, exported=after, loss=loss, max_loss=max_loss
    )


def describe_check(check: OnnxCheck) -> str:
    title = METRICS[metric := check["metric"]].title
    before, after = (
        headline({"rows": 0, metric: value})[title] for value in (check["original"], check["exported"])
    )
    return (
        f"{title} on {check['rows']:,} dev rows is {after}, against the original's {before}: a "
        f"{'gain' if check['loss'] < 0 else 'loss'} of {abs(check['loss']):.2f} points. The limit is a loss "
        f"of {check['max_loss']:g}."
    )


def _convertible(model: Path) -> list[tuple[Path, Path]]:
    """The fine-tuned encoders in a model, each with its place in an export."""
    found = [
        (part, place) for part, place in _parts(model, Path()) if read_model_info(part).model != "linear"
    ]
    if not found:
        raise InputError(
            f"{model} has no encoder to convert. A linear model already runs without torch: leave out --onnx."
        )
    for part, place in found:
        name = f"member {' of member '.join(place.parts[::-2])} of {model}" if place.parts else model
        if read_model_info(part).model == "fusion":
            raise InputError(
                f"{name} is a fusion model, whose BiLSTMs Sarto cannot convert. Leave out --onnx, or use a "
                "model without `model: fusion`."
            )
        if (part / ONNX_RECORD).exists():
            raise InputError(f"{name} is an ONNX export already. Name the model that it was made from.")
    return found


def _parts(model: Path, place: Path) -> Iterator[tuple[Path, Path]]:
    if not (members := member_folders(model)):
        yield model, place
    for number, (member, _) in enumerate(members, 1):
        yield from _parts(member, place / f"members/{number}")


def _scorer(model: Path, dev: Path | None, warnings: list[str]) -> Scorer | None:
    """Both sides are scored afresh. The stored scores of a refitted model are those of another fit."""

    def on_file(one: Path) -> Scores:
        assert dev
        scores, noted = evaluate_file(one, dev, gpu=None)
        warnings.extend(noted if one == model else ())
        return scores

    def on_dev(one: Path) -> Scores:
        predictor, inputs = load_predictor(one), inputs_of(task, "dev")
        kind, labels = predictor.info.kind, predictor.info.labels
        answers = kind.decode(labels, predictor.probabilities(inputs), inputs)
        return kind.score(labels, gold_of(task, "dev"), answers)

    if dev:
        return on_file
    entry = task_of(model)
    if not entry or not (entry.folder / "dev.arrow").exists():
        warnings.append(
            "no dev set was found, so only the graph's outputs were checked. Name one with --dev."
        )
        return None
    if is_refitted(model):
        warnings.append(
            "the model learnt from dev too, so a loss may not show there. Name other rows with --dev."
        )
    task = open_task(entry.folder)
    return on_dev


def _convert(network: Path, copy: Path, int8: bool) -> None:
    from sarto.jobs.models.network.predictor import load_network_predictor
    from sarto.jobs.models.onnx.conversion import convert

    for file in (*weight_files(copy), *copy.glob("*.index.json")):
        file.unlink()
    convert(load_network_predictor(network, gpu=False), copy, int8)


def _about(int8: bool, has_graph: bool, check: OnnxCheck | None) -> Iterator[str]:
    where = (
        f"`{ONNX_FILE}` holds the model"
        if has_graph
        else f"Each encoder among the members is a `{ONNX_FILE}`"
    )
    yield f"{where}, in {'int8' if int8 else 'fp32'}. It runs on the CPU with ONNX Runtime, without torch."
    if has_graph:
        yield (
            "The graph takes the output of `tokenizer.json` and gives `logits`. Any romanising, trimming, "
            "calibration and thresholds are outside it: `sarto predict` applies them."
        )
    if check:
        yield describe_check(check)
    yield "The scores below are the original's."
