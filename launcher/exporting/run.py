"""A whole run as a folder of ordinary files, under the names that its links have."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from sarto.configs.atomic import link_file
from sarto.configs.errors import InputError
from sarto.configs.loading.load import dump_recipe
from sarto.configs.records import find_record
from sarto.jobs.models.card import CARD_FILE
from sarto.jobs.models.export import copy_encoder, copy_files, copy_model, is_encoder, new_folder
from sarto.jobs.models.folder import MODEL_FILE
from sarto.jobs.store.run import RESULTS, VARIANTS, Run
from sarto.launcher.exporting.pinning import pinned_recipe
from sarto.launcher.report.gather import FORMAT, gather
from sarto.launcher.report.write import PAGE, TABLES, write_report

_README = """\
# {name}

A run of Sarto, exported with all that it had finished. [{page}]({page}) has its results.

| Path | Holds |
| --- | --- |
| `results.json`, `tables/` | The report's figures and tables |
| `recipe.yaml` | Every setting, with the hub's models and data sets pinned to the commits that were used |
{rows}
The corpora, the labelled files, the scripts' code and the logs are not here.
To run the recipe again, point its paths at your copies.
The report and each model's `predictions/` quote texts of the data.
"""


def export_run(run: Run, folder: Path, tell: Callable[[str], None]) -> list[str]:
    """Returns warnings."""
    if not any(map(run.output, run.stages)):
        raise InputError(f"No stage of {run.name} has finished, or the store was purged. See `sarto status`.")
    copier = _RunCopier(tell)
    with new_folder(folder) as aside:
        copier.copy_run(run, aside)
    return copier.warnings


@dataclass
class _RunCopier:
    tell: Callable[[str], None]
    warnings: list[str] = field(default_factory=list)
    weights: dict[tuple[int, int], Path] = field(default_factory=dict)
    """The first copy of each file of weights, by the original's device and inode."""

    def copy_run(self, run: Run, folder: Path) -> None:
        folder.mkdir(parents=True)
        done, rows, missing = {s.entry for s in run.stages if run.output(s)}, [], []
        for link, path in sorted(run.plan["links"].items()):
            entry = "/".join(path.split("/")[:2])
            if entry not in done:
                missing.append(link)
                continue
            self.tell(f"Copying {run.name}/{link}")
            if path != entry:
                self._copy_output(run.store.path / path, folder / link, link)
                rows.append(f"| `{link}/` | What the script wrote |\n")
            elif holds := self._copy_stage(run.store.path / entry, folder / link):
                rows.append(f"| [`{link}/`]({link}/{CARD_FILE}) | {holds} |\n")
        for variant in run.variants() if run.vary else ():
            place = f"{VARIANTS}/{variant.folder.name}"
            self.copy_run(variant, folder / place)
            rows.append(f"| [`{place}/`]({place}/{CARD_FILE}) | A variant, as a run of its own |\n")
        if missing:
            self.warnings.append(f"{run.name}: left out, as unfinished or purged: {', '.join(missing)}.")
        _copy_report(run, folder)
        (folder / "recipe.yaml").write_text(dump_recipe(pinned_recipe(run)), encoding="utf-8")
        readme = _README.format(name=run.name, page=PAGE, rows="".join(rows))
        (folder / CARD_FILE).write_text(readme, encoding="utf-8")

    def _copy_stage(self, source: Path, target: Path) -> str | None:
        """Says what it is, if it has a card."""
        if is_encoder(source):
            copy_encoder(source, target, self._copy_file)
            return "An encoder, as a Hugging Face folder"
        if not (source / MODEL_FILE).exists():
            copy_files(source, target, self._copy_file, "*.arrow")
            return None
        copy_model(source, target, self._copy_file)
        for file in (*source.glob("predictions/*"), *source.glob("record/curves.jsonl")):
            (copy := target / file.relative_to(source)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copy)
        return "A model for `sarto predict`"

    def _copy_output(self, source: Path, target: Path, name: str) -> None:
        """Links are replaced by what they lead to."""

        def unusable(folder: str, names: list[str]) -> list[str]:
            paths = [Path(folder, one) for one in names]
            above = [Path(folder).resolve(), *(parent.resolve() for parent in Path(folder).parents)]
            bad = [p for p in paths if not (p.is_file() or (p.is_dir() and p.resolve() not in above))]
            self.warnings += (
                f"{name}/{p.relative_to(source)} is left out: it leads to no file." for p in bad
            )
            return [path.name for path in bad]

        shutil.copytree(source, target, ignore=unusable)

    def _copy_file(self, source: Path, target: Path) -> None:
        """A model is also in each ensemble that has it. Where hard links work, it takes room only once."""
        status = source.stat()
        first = self.weights.setdefault((status.st_dev, status.st_ino), target)
        if first != target and source.suffix == ".safetensors":
            link_file(first, target)
        else:
            shutil.copyfile(source, target)


def _copy_report(run: Run, folder: Path) -> None:
    """A whole report is kept, since it may be all that a purge has left. Any other is written anew."""
    stored = find_record(run.folder / RESULTS, FORMAT)
    if stored and stored["complete"] and (run.folder / PAGE).exists() and (run.folder / TABLES).exists():
        shutil.copytree(run.folder / TABLES, folder / TABLES)
        for name in (PAGE, RESULTS):
            shutil.copyfile(run.folder / name, folder / name)
    else:
        write_report(run, gather(run), folder)
