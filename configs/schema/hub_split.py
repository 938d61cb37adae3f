"""`{dataset: NAME, split: SPLIT}`, a data set on the hub, which stands wherever a recipe names a data file.

Once loaded it is text like any other location: `dataset:` and its settings as JSON.
"""

import re
from typing import Any

from pydantic import ValidationError, field_validator

from sarto.configs.schema.section import Section
from sarto.configs.schema.values import Line

_PREFIX = "dataset:"


class HubSplit(Section):
    dataset: Line
    split: Line = "train"
    config: Line | None = None
    revision: Line | None = None

    @field_validator("dataset")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
            raise ValueError(f"{name!r} is not a data set's name. Write it as OWNER/NAME")
        return name


def hub_split(location: str) -> HubSplit | None:
    is_one = location.startswith(_PREFIX)
    return HubSplit.model_validate_json(location.removeprefix(_PREFIX)) if is_one else None


def read_hub_split(value: Any) -> Any:
    if not isinstance(value, dict) or "dataset" not in value:
        return value
    try:
        return _PREFIX + HubSplit.model_validate(value).model_dump_json(exclude_defaults=True)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "extra_forbidden":
            keys = ", ".join(HubSplit.model_fields)
            raise ValueError(f"a data set has no `{fault['loc'][0]}`. Its keys are {keys}") from None
        raise ValueError(f"`{fault['loc'][0]}`: {fault['msg'].removeprefix('Value error, ')}") from None
