"""Data sets from the hub: pinned to a commit, and downloaded into the workspace so that jobs run offline."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, placed
from sarto.configs.records import find_record, write_record
from sarto.configs.schema.hub_split import HubSplit, hub_split
from sarto.configs.schema.recipe import Recipe
from sarto.jobs.store.stage import digest_of
from sarto.jobs.store.store import Store
from sarto.launcher.submit.dataset_layout import Configs, configs_of, files_of
from sarto.launcher.terminal import say

DATASETS = "datasets"


class PinnedDataset(TypedDict):
    commit: str
    configs: Configs


def with_local_data(recipe: Recipe, store: Store) -> Recipe:
    """The recipe, with downloaded files in place of the hub's data sets."""
    tasks, corpora = dict(recipe.tasks), dict(recipe.corpora)
    for name, task in recipe.tasks.items():
        for split, location in task.files().items():
            if asked := hub_split(location):
                with placed(f"tasks.{name}.{split}"):
                    file = _as_one_file(_download(asked, store), asked)
                tasks[name] = tasks[name].model_copy(update={split: str(file)})
    for name, corpus in recipe.corpora.items():
        domains: dict[str, tuple[str, ...]] = dict.fromkeys(corpus.domains, ())
        for domain, locations in corpus.domains.items():
            for location in locations:
                with placed(f"corpora.{name}.domains.{domain}"):
                    asked = hub_split(location)
                    domains[domain] += tuple(map(str, _download(asked, store))) if asked else (location,)
        corpora[name] = corpus.model_copy(update={"domains": domains})
    return recipe.model_copy(update={"tasks": tasks, "corpora": corpora})


def pin_file(asked: HubSplit, store: Store) -> Path:
    """Where its `PinnedDataset` is kept."""
    home = store.path / DATASETS / asked.dataset.replace("/", "--")
    return home / f"{quote(asked.revision or 'main', safe='')}.json"


def _download(asked: HubSplit, store: Store) -> list[Path]:
    """A workspace stays with the commit that it first found, and asks the hub only for what it lacks."""
    home = (record := pin_file(asked, store)).parent
    pinned: PinnedDataset = find_record(record) or _look_up(asked)
    names = files_of(pinned["configs"], asked)
    folder = home / pinned["commit"]
    if not record.exists():
        home.mkdir(parents=True, exist_ok=True)
        write_record(record, pinned)
    if missing := [name for name in names if not (folder / name).exists()]:
        from huggingface_hub import hf_hub_download

        say(f"Downloading {asked.dataset} ({asked.split}) at commit {pinned['commit'][:12]}")
        with _explained(asked):
            for name in missing:
                where: dict[str, Any] = {"revision": pinned["commit"], "local_dir": folder}
                hf_hub_download(asked.dataset, name, repo_type="dataset", **where)
    return [folder / name for name in names]


def _look_up(asked: HubSplit) -> PinnedDataset:
    from huggingface_hub import HfApi

    with _explained(asked):
        info = HfApi().dataset_info(asked.dataset, revision=asked.revision)
    paths = sorted(file.rfilename for file in info.siblings or ())
    card = (info.card_data.get("configs") if info.card_data else None) or []
    return {"commit": str(info.sha), "configs": configs_of(paths, card)}


def _as_one_file(parts: list[Path], asked: HubSplit) -> Path:
    """A task's split is one table."""
    if len(parts) == 1:
        return parts[0]
    names = digest_of([os.path.relpath(part, parts[0].parent) for part in parts])
    whole = parts[0].with_name(f"joined-{names[:8]}-{parts[0].name}")
    if whole.suffix not in (".parquet", ".jsonl"):
        raise InputError(
            f"{asked.dataset} has {len(parts)} files for '{asked.split}', and only Parquet and JSON Lines "
            "can be joined into a task. Try `revision: refs/convert/parquet`."
        )
    if not whole.exists():
        with atomically(whole) as aside:
            (_join_parquet if whole.suffix == ".parquet" else _join_lines)(parts, aside)
    return whole


def _join_parquet(parts: list[Path], whole: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        pq.write_table(pa.concat_tables(map(pq.read_table, parts)), whole)
    except pa.ArrowException as error:
        raise InputError(f"The files in {parts[0].parent} do not form one table: {error}") from None


def _join_lines(parts: list[Path], whole: Path) -> None:
    with whole.open("wb") as sink:
        for part in parts:
            with part.open("rb") as source:
                shutil.copyfileobj(source, sink)
            sink.write(b"\n")


@contextmanager
def _explained(asked: HubSplit) -> Iterator[None]:
    from huggingface_hub import errors

    name = asked.dataset
    try:
        yield
    except errors.GatedRepoError:
        problem = "is gated. Accept its terms on the hub, then log in here with `hf auth login`."
    except errors.RevisionNotFoundError:
        problem = f"has no revision '{asked.revision}'. Check `revision`."
    except errors.RepositoryNotFoundError:
        problem = "is not a data set on the hub. Check the name. If it is private, run `hf auth login`."
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        problem = (
            f"could not be downloaded: {str(error).partition(chr(10))[0]}\nCheck this machine's connection "
            "(HTTPS_PROXY, HF_HUB_OFFLINE), or download it elsewhere and name its files."
        )
    else:
        return
    raise InputError(f"{name} {problem}")
