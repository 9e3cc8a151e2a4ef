"""JSON Schemas that users write: checked when a workflow is read, and applied to values in a run."""

from itertools import islice
from typing import Annotated, Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from pydantic import AfterValidator
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_nodes.values import Json

MOST_VIOLATIONS = 10


def _check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"This is not a JSON Schema: at {error.json_path}, {error.message}.") from None
    return schema


JsonSchema = Annotated[dict[str, Any], AfterValidator(_check_schema)]


def violations(value: Json, schema: dict[str, Any]) -> list[str]:
    """Say in what ways the value breaks the schema; an empty list means that it is valid."""
    # An empty registry keeps jsonschema from fetching a remote `$ref`.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(value), MOST_VIOLATIONS))
    except Unresolvable as error:
        return [f'the schema refers to "{error.ref}", which is not part of it']
    return [f"{error.json_path}: {_shorten(error.message)}" for error in errors]


def _shorten(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:150]} … {message[-150:]}"
