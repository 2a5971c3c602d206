"""The base of every folder's settings class."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from zipline_statarb.errors import StatarbError, unknown


class Settings(BaseModel):
    """Frozen, validated settings that refuse unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate what a user typed, and turn the first fault into one sentence."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0]) if fault["loc"] else ""
            if fault["type"] == "extra_forbidden":
                raise unknown("setting", name, cls.model_fields) from None
            cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
            subject = f"Setting {name} = {fault['input']!r}" if name else "Settings"
            raise StatarbError(f"{subject}: {cause[0].lower()}{cause[1:]}.") from None
