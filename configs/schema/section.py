"""What all sections of a recipe or site have in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict

EXECUTION = object()
"""Marks a setting that changes how a result is computed but not the result: `Annotated[int, EXECUTION]`."""


class Section(BaseModel):
    """A group of settings. The docstring under each field is its description in the docs and the schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    def identity(self, *without: str) -> dict[str, Any]:
        """The settings that name a result. `without` is for names of other things, whose keys count instead.

        Defaults are left out, so that a release which adds a setting still finds what earlier ones stored.
        It follows that a default can never change.
        """
        changed = self.model_dump(mode="json", exclude_defaults=True, exclude=set(without))
        fields = type(self).model_fields
        return {name: value for name, value in changed.items() if EXECUTION not in fields[name].metadata}
