"""The types of model that the installed transformers opens as a masked language model."""

import ast
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sarto.configs.errors import SartoError
from sarto.jobs.encoders.families import FAMILIES, Wiring, family_of

_TABLE = "MODEL_FOR_MASKED_LM_MAPPING_NAMES"


def obstacle(config: dict[str, Any]) -> str | None:
    """Why transformers' own classes cannot run a model as it was trained."""
    model_type, positions = config["model_type"], config.get("position_embedding_type") or "absolute"
    if model_type not in FAMILIES and model_type not in masked_model_types():
        return (
            f"is a model of type {model_type!r}, which the installed transformers does not open as a masked "
            "language model. Use an encoder, or upgrade transformers if this is a new one"
        )
    only_absolute = isinstance(family_of(model_type).packed, Wiring)
    if positions.startswith("relative_key") or (only_absolute and positions != "absolute"):
        return f"has relative positions ({positions}), which transformers would ignore. Use another encoder"
    return None


@cache
def masked_model_types() -> frozenset[str]:
    """Read from transformers' source, since importing that module imports torch."""
    package = find_spec("transformers")
    if not package or not package.origin:
        raise SartoError("transformers is not installed. Install Sarto again, with its dependencies.")
    source = (Path(package.origin).parent / "models/auto/modeling_auto.py").read_bytes()
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    table = next(node.value for node in assignments if ast.unparse(node.targets[0]) == _TABLE)
    return frozenset(ast.literal_eval(row.elts[0]) for row in ast.walk(table) if isinstance(row, ast.Tuple))
