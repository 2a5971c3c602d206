"""The base of every folder's settings class."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar, cast, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from zipline_statarb.errors import StatarbError, unknown


def _split_names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return tuple(dict.fromkeys(name.strip().lower() for name in names if name.strip()))
    return value


# A list of names, which may also be typed as "a, b".
Names = Annotated[tuple[str, ...], BeforeValidator(_split_names)]

Part = TypeVar("Part", bound="Settings")


class Settings(BaseModel):
    """Frozen, validated settings that refuse unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _read_none(cls, values: Any) -> Any:
        """Neither a command line nor TOML has a null, so "none" unsets an optional setting."""
        fields = cls.model_fields.items()
        optional = {name for name, field in fields if type(None) in get_args(field.annotation)}
        return {
            name: None if name in optional and str(value).strip().lower() == "none" else value
            for name, value in values.items()
        }

    def only(self, part: type[Part]) -> Part:
        """The fields of one of this class's bases."""
        values = {name: getattr(self, name) for name in part.model_fields}
        return cast(Part, part.model_construct(**values))

    def changed(self, **changes: Any) -> Self:
        return self.parse({**dict(self), **changes})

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
