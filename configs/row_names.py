"""The names by which a recipe can pick a row of the result tables as a baseline."""

from typing import NamedTuple

from sarto.configs.schema.recipe import Recipe


class NamedRow(NamedTuple):
    task: str
    printed: str


def row_names(recipe: Recipe) -> dict[str, NamedRow]:
    """Each row by its printed name. An ensemble's name also means its row, and a group's its first row."""
    rows: dict[str, NamedRow] = {}
    for name, ensemble in recipe.ensembles.items():
        if group := recipe.finetune.get(ensemble.members[0]):
            row = NamedRow(group.task, f"{name} ({ensemble.method})")
            rows |= {name: row, row.printed: row}
    for name, group in recipe.finetune.items():
        several = len(group.encoders) > 1 and not group.search
        printed = [f"{name}/{encoder}" for encoder in group.encoders] if several else [name]
        printed += [f"{title} (average)" for title in printed if group.average]
        rows |= {title: NamedRow(group.task, title) for title in printed}
        rows[name] = rows[printed[0]]
    return rows
