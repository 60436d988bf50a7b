"""The keys of a rulebook, as they are written."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator

from fleetwire_runtime.durations import parse_duration

_SECONDS = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600, "day": 86400}
_DURATION = re.compile(rf"([0-9]{{1,9}})\s({'|'.join(_SECONDS)})s?")
LONGEST_WAIT = 30 * 86400


def _window(text: Any) -> float:
    if not (isinstance(text, str) and (found := _DURATION.fullmatch(text))):
        raise ValueError("expected a whole number and a unit, such as 90 minutes")
    return int(found[1]) * _SECONDS[found[2]]


def _wait(value: Any) -> Any:
    if not isinstance(value, str) or value.replace(".", "", 1).isdecimal():
        return value
    value = " ".join(value.lower().split())
    return _window(value) if _DURATION.fullmatch(value) else parse_duration(value).total_seconds()


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _no_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number or a duration, not true or false")
    return value


Window = Annotated[float, BeforeValidator(_window)]
Wait = Annotated[float, BeforeValidator(_wait), Field(ge=0, le=LONGEST_WAIT)]
Span = Annotated[Wait, Field(gt=0), BeforeValidator(_no_truth)]
Name = Annotated[str, Field(min_length=1, max_length=500)]
Strategy = Literal["sequential", "parallel"]
VarRoot = str | dict[str, str] | None


def given(arguments: dict[str, Any]) -> dict[str, Any]:
    """Null means not given, so that a template can leave an argument to its default."""
    return {key: value for key, value in arguments.items() if value is not None}


class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    def one_of(self, *names: str) -> str:
        given = [name for name in names if name in self.model_fields_set]
        if len(given) != 1 or getattr(self, given[0]) is None:
            raise ValueError(f"expected exactly one of {', '.join(names)}")
        return given[0]


class RulesetKeys(Keys):
    name: Name
    hosts: str
    sources: Any = None
    rules: list[Any]
    gather_facts: StrictBool = False
    match_multiple_rules: StrictBool = False
    execution_strategy: Strategy | None = None
    default_events_ttl: Window = 2 * 3600


class RuleKeys(Keys):
    name: Name
    condition: Any
    action: Any = None
    actions: Any = None
    enabled: StrictBool = True
    throttle: Any = None

    @model_validator(mode="after")
    def _has_actions(self) -> Self:
        self.one_of("action", "actions")
        return self


class ConditionKeys(Keys):
    any: list[str] | None = None
    all: list[str] | None = None
    not_all: list[str] | None = None
    timeout: Window | None = None

    @property
    def kind(self) -> str:
        return self.one_of("any", "all", "not_all")

    @model_validator(mode="after")
    def _timeout_fits(self) -> Self:
        if self.kind == "any" and self.timeout is not None:
            raise ValueError("any takes no timeout")
        if self.kind == "not_all" and self.timeout is None:
            raise ValueError("not_all needs a timeout")
        return self


class ThrottleKeys(Keys):
    group_by_attributes: list[str]
    once_within: Window | None = None
    once_after: Window | None = None
    accumulate_within: Window | None = None
    threshold: Annotated[int, Field(ge=1, strict=True)] | None = None

    @property
    def kind(self) -> str:
        return self.one_of("once_within", "once_after", "accumulate_within")

    @model_validator(mode="after")
    def _has_threshold(self) -> Self:
        if self.kind == "accumulate_within" and self.threshold is None:
            raise ValueError("accumulate_within needs a threshold")
        return self


class BlastRadius(Keys):
    clusters: Annotated[int, Field(ge=1), BeforeValidator(_no_truth)]
    within: Span


def _radius(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if _word(value) == "none":
        return None
    raise ValueError("expected none, or a map such as {clusters: 5, within: 10 minutes}")


class GateKeys(Keys):
    """The arguments that every action takes, a built-in one too."""

    approval: Annotated[Literal["required", "none"], BeforeValidator(_word)] = "none"
    approval_timeout: Span = 24 * 3600
    blast_radius: Annotated[BlastRadius | None, BeforeValidator(_radius)] = None
    """Given as None, it turns a default off."""
    ignore_silences: bool | None = None
    storm_wait: Annotated[Wait, BeforeValidator(_no_truth)] | None = None


class ControlKeys(GateKeys):
    """The arguments of an action that are for the runner."""

    retry: bool | None = None
    retries: Annotated[int, Field(ge=0)] | None = None
    delay: Wait | None = None
    timeout: Annotated[Wait, Field(gt=0)] | None = None
    ruleset: str | None = None
    var_root: VarRoot = None
