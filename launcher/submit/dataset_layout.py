"""Which of a hub data set's files belong to each configuration and split."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError, suggest
from sarto.configs.schema.hub_split import HubSplit
from sarto.corpus.readers.files import JSON, TABLES, extension

Splits = dict[str, list[str]]
Configs = dict[str, Splits]
"""The default configuration is also under the empty name."""

_FORMATS = (".parquet", ".arrow", *JSON, *TABLES, ".txt")
_NOT_DATA = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json", "config.json")
_PARQUET_COPY = re.compile(r"[^/]+/[^/]+/\d+\.parquet")
"""CONFIG/SPLIT/0000.parquet, as in the copy that the hub makes of a data set."""
_SHARD = re.compile(r"data/(\w+)-\d{5}-of-\d{5}.*")
_SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev"},
    "test": {"test", "testing", "eval", "evaluation"},
}
_BY_HAND = "Fetch it with `hf download --repo-type dataset NAME --local-dir FOLDER`, and name its files."


def configs_of(paths: Sequence[str], card: Sequence[Mapping[str, Any]]) -> Configs:
    """`card` is the `configs` of the data set's card. Without any, the files' names decide."""
    data = [p for p in paths if extension(p) in _FORMATS and Path(p).name not in _NOT_DATA and p[0] != "."]
    configs = {str(one.get("config_name", "default")): _declared(one, data) for one in card}
    if not any(configs.values()):
        configs = _of_a_parquet_copy(data) or {"default": _by_name(data)}
    default = next((str(one.get("config_name")) for one in card if one.get("default")), "default")
    if default in configs or len(configs) == 1:
        configs[""] = configs.get(default, next(iter(configs.values())))
    return configs


def files_of(configs: Configs, asked: HubSplit) -> list[str]:
    name = asked.dataset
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
    if not (files := splits.get(asked.split)):
        raise InputError(f"{name} has no split '{asked.split}'. Its splits are {', '.join(sorted(splits))}.")
    if len(set(map(extension, files))) > 1:
        raise InputError(
            f"{name} has files of several formats for '{asked.split}': {', '.join(files[:6])}. {_BY_HAND}"
        )
    return files


def _declared(config: Mapping[str, Any], data: list[str]) -> Splits:
    root = f"{config['data_dir'].strip('/')}/" if config.get("data_dir") else ""
    inner = [path.removeprefix(root) for path in data if path.startswith(root)]
    if entries := config.get("data_files"):
        if not isinstance(entries, list) or not isinstance(entries[0], dict):
            entries = [{"split": "train", "path": entries}]
        splits = {str(entry["split"]): _matching(inner, entry["path"]) for entry in entries}
    else:
        splits = _by_name(inner)
    return {split: [root + path for path in paths] for split, paths in splits.items() if paths}


def _matching(paths: list[str], patterns: str | list[str]) -> list[str]:
    """Only `**` reaches into folders, where other configurations may lie."""

    def matches(path: str, pattern: str) -> bool:
        as_deep = "**" in pattern or path.count("/") == pattern.count("/")
        return as_deep and fnmatchcase(path, pattern.replace("**/", "*"))

    patterns = [patterns] if isinstance(patterns, str) else patterns
    return [path for path in paths if any(matches(path, pattern.removeprefix("./")) for pattern in patterns)]


def _of_a_parquet_copy(data: list[str]) -> Configs:
    configs: Configs = {}
    for path in data if all(map(_PARQUET_COPY.fullmatch, data)) else ():
        config, split, _ = path.split("/")
        configs.setdefault(config, {}).setdefault(split, []).append(path)
    return configs


def _by_name(data: list[str]) -> Splits:
    """As on the hub: a shard is named after its split, or else a word in a file's path gives it."""
    splits: Splits = {}
    for shard in filter(None, map(_SHARD.fullmatch, data)):
        splits.setdefault(shard[1], []).append(shard[0])
    for path in () if splits else data:
        words = set(re.findall("[a-z]+", path.lower()))
        named = [split for split, names in _SPLIT_WORDS.items() if words & names]
        if len(named) > 1:
            raise InputError(f"the data set's file {path} could be {' or '.join(named)}. {_BY_HAND}")
        for split in named:
            splits.setdefault(split, []).append(path)
    return splits or ({"train": data} if data else {})
