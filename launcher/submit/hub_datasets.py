"""Data sets from the hub: pinned to a commit, and downloaded into the workspace so that jobs run offline."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote

from sarto.configs.atomic import atomically
from sarto.configs.errors import InputError, placed, suggest
from sarto.configs.records import find_record, write_record
from sarto.configs.schema.hub_split import HubSplit, hub_split
from sarto.configs.schema.recipe import Recipe
from sarto.corpus.readers.files import JSON, TABLES, extension
from sarto.jobs.store.store import Store
from sarto.launcher.terminal import say

DATASETS = "datasets"

Splits = dict[str, list[str]]

_FORMATS = (".parquet", ".arrow", *JSON, *TABLES, ".txt")
_NOT_DATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "config.json")
_SPLIT_WORDS = {
    "train": "train|training",
    "validation": "validation|valid|val|dev",
    "test": "test|testing|eval",
}


class PinnedDataset(TypedDict):
    commit: str
    configs: dict[str, Splits]
    """The files of each configuration and split. The default configuration is also under the empty name."""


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


def _download(asked: HubSplit, store: Store) -> list[Path]:
    """A workspace stays with the commit that it first found, and asks the hub only for what it lacks."""
    home = store.path / DATASETS / asked.dataset.replace("/", "--")
    record = home / f"{quote(asked.revision or 'main', safe='')}.json"
    pinned: PinnedDataset = find_record(record) or _look_up(asked)
    names = _files_of(pinned, asked)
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
    data = [p for p in paths if extension(p) in _FORMATS and Path(p).name not in _NOT_DATA and p[0] != "."]
    listed = (info.card_data.get("configs") if info.card_data else None) or []
    configs = {str(one.get("config_name", "default")): _declared(one, data) for one in listed}
    default = next((str(one.get("config_name")) for one in listed if one.get("default")), "default")
    if not any(configs.values()):
        # The hub's own Parquet copy of a data set has CONFIG/SPLIT/0000.parquet.
        roots = sorted({path.partition("/")[0] for path in data if path.count("/") == 2})
        configs = {root: _by_name([p for p in data if p.startswith(f"{root}/")], root) for root in roots}
        configs = configs or {"default": _by_name(data)}
    if default in configs or len(configs) == 1:
        configs[""] = configs.get(default) or next(iter(configs.values()))
    return {"commit": str(info.sha), "configs": configs}


def _declared(config: dict[str, Any], data: list[str]) -> Splits:
    """A configuration's files, as the data set's card lists them."""
    root = f"{config['data_dir'].strip('/')}/" if config.get("data_dir") else ""
    if not (entries := config.get("data_files")):
        return _by_name([path for path in data if path.startswith(root)], root)
    if not isinstance(entries, list) or not isinstance(entries[0], dict):
        entries = [{"split": "train", "path": entries}]
    splits = {}
    for entry in entries:
        patterns = [entry["path"]] if isinstance(entry["path"], str) else entry["path"]
        patterns = [root + pattern.removeprefix("./").replace("**/", "*") for pattern in patterns]
        splits[str(entry["split"])] = [path for path in data if any(fnmatch(path, p) for p in patterns)]
    return {split: paths for split, paths in splits.items() if paths}


def _by_name(data: list[str], root: str = "") -> Splits:
    """By the hub's convention, a word in a file's path gives its split. With no such word, all is train."""
    splits = {
        split: [p for p in data if re.search(rf"(?<![a-z])({words})(?![a-z])", p.removeprefix(root).lower())]
        for split, words in _SPLIT_WORDS.items()
    }
    return {split: paths for split, paths in splits.items() if paths} or ({"train": data} if data else {})


def _files_of(pinned: PinnedDataset, asked: HubSplit) -> list[str]:
    configs, name = pinned["configs"], asked.dataset
    if not any(configs.values()):
        raise InputError(
            f"{name} has no data files that Sarto reads, and a loading script is never run. The hub may "
            "have a Parquet copy: try `revision: refs/convert/parquet`."
        )
    if (splits := configs.get(asked.config or "")) is None:
        problem = f"has no configuration '{asked.config}'" if asked.config else "has several configurations"
        raise InputError(
            f"{name} {problem}. Set `config`. {suggest(asked.config or '', filter(None, configs))}"
        )
    if asked.split not in splits:
        raise InputError(f"{name} has no split '{asked.split}'. Its splits are {', '.join(splits)}.")
    if len({extension(path) for path in splits[asked.split]}) > 1:
        raise InputError(
            f"{name} has files of several formats for '{asked.split}': {', '.join(splits[asked.split][:6])}. "
            f"Fetch it with `hf download --repo-type dataset {name} --local-dir FOLDER`, and name its files."
        )
    return splits[asked.split]


def _as_one_file(parts: list[Path], asked: HubSplit) -> Path:
    """A task's split is one table."""
    if len(parts) == 1:
        return parts[0]
    whole = parts[0].with_name(f"all-{len(parts)}-from-{parts[0].name}")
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
