"""What a function's signature and docstring say about the input that it takes."""

import inspect
import json
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any

from pydantic import ConfigDict, Field, ValidationError, create_model

from agent_nodes.errors import StepError, did_you_mean

MOST_PROBLEMS = 10


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._name = name
        self._description = inspect.getdoc(function) or ""
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        # Fields are numbered, since a model cannot have one called `_id`, `schema` or `model_config`.
        self._parameters = {
            f"p{index}": parameter
            for index, parameter in enumerate(parameters)
            if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        }
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        fields: dict[str, Any] = {key: _field(parameter) for key, parameter in self._parameters.items()}
        config = ConfigDict(extra="allow" if takes_any else "forbid")
        self._model = create_model(name, __config__=config, **fields)

    def describe(self) -> dict[str, Any]:
        return {"description": self._description, "input_schema": self._model.model_json_schema()}

    def bind(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Return the positional and the named arguments, each turned into the type that it is declared as."""
        try:
            # As JSON, so that even a strict model takes text for a date and a list for a tuple.
            values = self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            problems = " ".join(map(self._explain, error.errors()[:MOST_PROBLEMS]))
            raise StepError("invalid_input", f'The input does not fit "{self._name}". {problems}') from None
        positional, named = [], dict(values.model_extra or {})
        for key, parameter in self._parameters.items():
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, key))
            else:
                named[parameter.name] = getattr(values, key)
        return positional, named

    def _explain(self, problem: Any) -> str:
        path = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            known = [parameter.name for parameter in self._parameters.values()]
            return f'It has no argument "{path}".{did_you_mean(path, known)}'
        return f'"{path}": {problem["msg"]}.'


def _field(parameter: Parameter) -> tuple[Any, Any]:
    declared = Any if parameter.annotation is Parameter.empty else parameter.annotation
    default = ... if parameter.default is Parameter.empty else parameter.default
    return Annotated[declared, Field(alias=parameter.name)], default
