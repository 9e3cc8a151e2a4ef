"""JSON Schemas that users write: checked when a workflow is read, and applied to values in a run."""

from collections.abc import Iterator
from functools import cache
from itertools import islice, product
from typing import Annotated, Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import AfterValidator
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_nodes.values import Json

MOST_VIOLATIONS = 10
PATTERN_SECONDS = 1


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
    validator = _with_timed_patterns(validator_for(schema, Draft202012Validator))(schema, registry=Registry())
    try:
        errors = list(islice(validator.iter_errors(value), MOST_VIOLATIONS))
    except Unresolvable as error:
        return [f'the schema refers to "{error.ref}", which is not part of it']
    except TimeoutError:
        return [f"matching one of the schema's patterns took longer than {PATTERN_SECONDS} s"]
    return [f"{error.json_path}: {_shorten(error.message)}" for error in errors]


@cache
def _with_timed_patterns(stock: Any) -> Any:
    """jsonschema matches with `re`, which cannot be stopped, and stops every other thread meanwhile."""

    def pattern(validator: Any, wanted: str, value: Json, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def by_pattern(validator: Any, patterns: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
        for wanted, name in product(patterns, value if isinstance(value, dict) else ()):
            if _matches(wanted, name):
                yield from validator.descend(value[name], patterns[wanted], path=name, schema_path=wanted)

    def others(validator: Any, allowed: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
        pairs = product(schema.get("patternProperties", ()), value if isinstance(value, dict) else ())
        known = {name: True for wanted, name in pairs if _matches(wanted, name)} | schema.get(
            "properties", {}
        )
        yield from stock.VALIDATORS["additionalProperties"](validator, allowed, value, {"properties": known})

    return extend(
        stock, {"pattern": pattern, "patternProperties": by_pattern, "additionalProperties": others}
    )


def _matches(pattern: str, text: str) -> bool:
    return regex.search(pattern, text, timeout=PATTERN_SECONDS, concurrent=True) is not None


def _shorten(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:150]} … {message[-150:]}"
