"""All that can be checked of a base before a job waits for it."""

from pathlib import Path

from sarto.configs.errors import InputError
from sarto.jobs.encoders.files.config import refuse_pointer
from sarto.jobs.encoders.files.own_code import check_code, own_classes
from sarto.jobs.encoders.files.vocabulary import check_rows, would_lose_case
from sarto.jobs.encoders.files.weights import check_names, embedding_rows, read_shapes
from sarto.jobs.encoders.loading import read_config


def check_model(folder: Path, name: str, trusted: bool) -> list[str]:
    """Raise for a model that would fail in a job, and return warnings. Messages may call it by `name`."""
    config = read_config(folder, name)
    warnings = check_code(folder, name, trusted)
    for file in (*folder.glob("*.model"), *folder.glob("merges.txt"), *folder.glob("*.codes")):
        refuse_pointer(file)
    shapes = read_shapes(folder)
    modules = {entry.partition(".")[0] for entry in own_classes(folder) if trusted}
    if absent := sorted(module for module in modules if not (folder / f"{module}.py").is_file()):
        raise InputError(f"{name} lacks {absent[0]}.py, which its `auto_map` names. Copy that file into it.")
    if not modules:
        check_names(folder, shapes, config)
    if rows := embedding_rows(folder, shapes, config):
        warnings += check_rows(folder, rows)
    if would_lose_case(folder):
        warnings.append(
            f"{name} has a cased vocab.txt and no `do_lower_case` in a tokenizer_config.json. Sarto keeps "
            "the case of your text, where transformers alone would lower-case it."
        )
    return warnings
