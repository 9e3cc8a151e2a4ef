"""Users' JSON Schemas: `JsonSchema` validates a schema, and `violations` applies it to a value.

This wraps the jsonschema library, and changes five things: patterns have a timeout, `multipleOf` is exact,
OpenAPI's `nullable` is honoured, `format: file` asks for a file, and remote `$ref`s are never fetched.
"""

import math
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from fractions import Fraction
from functools import cache
from itertools import islice, product
from typing import Annotated, Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic import AfterValidator
from referencing import Registry
from referencing.exceptions import Unresolvable

from agent_nodes.files import as_file
from agent_nodes.values import Json, to_digits

TIME = r"\d\d:\d\d:\d\d(?:\.\d++)?(?:Z|[+-]\d\d:[0-5]\d)"
LABEL = r"(?!-)[A-Z0-9-]{1,63}+(?<!-)"
FORMAT_PATTERNS = {
    "date-time": rf"\d{{4}}-\d\d-\d\dT{TIME}",
    "time": TIME,
    "duration": r"P(?:\d++W|(?=.)(?:\d++Y)?(?:\d++M)?(?:\d++D)?(?:T(?=.)(?:\d++H)?(?:\d++M)?(?:\d++S)?)?)",
    "hostname": rf"(?=.{{1,253}}$){LABEL}(?:\.{LABEL})*+",
    "email": r"""(?:[^\s@<>(),;:"]++|"[^"\r\n]++")@[^\s@<>(),;".]++(?:\.[^\s@<>(),;".]++)*+""",
    "uri": r"[A-Z][A-Z0-9+.-]*+:(?:[\w.~:/?#\[\]@!$&'()*+,;=-]++|%[0-9A-F]{2})*+",
}
"""Our own checks for formats that jsonschema checks loosely, or only if optional packages are installed."""

FORMAT_EXAMPLES = {
    "date": "2027-01-31",
    "date-time": "2027-01-31T09:00:00+01:00",
    "time": "09:00:00+01:00",
    "duration": "P1DT12H",
}
"""Added to error messages, because a model that is told only a format's name repeats its mistake."""

MAX_VIOLATIONS = 10
PATTERN_TIMEOUT_SECONDS = 1
EXPONENT_FORM = regex.compile(r"\b[\d.]+e[+-]\d+\b")

Keyword = Callable[[Any, Json, Json, Json], Iterator[ValidationError]]
"""A jsonschema keyword function. It is called with the validator, the setting, the value and the schema."""


def _check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"This is not a JSON Schema: at {error.json_path}, {error.message}.") from None
    return schema


JsonSchema = Annotated[dict[str, Any], AfterValidator(_check_schema)]


def violations(value: Json, schema: dict[str, Any], *, check_formats: bool = False) -> list[str]:
    """Return a message for each way in which the value breaks the schema, or `[]` if it is valid.

    In JSON Schema, `format` is only an annotation. `check_formats` enforces the common ones, which is meant
    for a model's output.
    """
    validator = _extend_validator(validator_for(schema, Draft202012Validator))(
        # Drop `$schema`: if jsonschema met it again through `$ref: "#"`, it would revert to its own keywords.
        {keyword: setting for keyword, setting in schema.items() if keyword != "$schema"},
        # An empty registry keeps jsonschema from fetching a remote `$ref`.
        registry=Registry(),
        format_checker=_format_checker() if check_formats else None,
    )
    try:
        errors = list(islice(validator.iter_errors(value), MAX_VIOLATIONS))
    except Unresolvable as error:
        return [f'the schema refers to "{error.ref}", which is not part of it']
    except TimeoutError:
        return [f"matching one of the schema's patterns took longer than {PATTERN_TIMEOUT_SECONDS} s"]
    return [f"{error.json_path}: {_shorten(_describe(error))}" for error in errors]


def without_nullable(schema: Json) -> Json:
    """Rewrite OpenAPI's `nullable: true` as standard JSON Schema, for model servers that enforce a schema."""
    if isinstance(schema, list):
        return [without_nullable(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    plain = dict(schema)
    for keyword in plain.keys() & {"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"}:
        plain[keyword] = without_nullable(plain[keyword])
    for keyword in plain.keys() & {"properties", "patternProperties", "$defs", "definitions"}:
        if isinstance(named := plain[keyword], dict):
            plain[keyword] = {name: without_nullable(part) for name, part in named.items()}
    if plain.pop("nullable", False) is not True:
        return plain
    # Keep the definitions at this level, where `$ref`s point to them.
    shared = {keyword: plain.pop(keyword) for keyword in ("$defs", "definitions") if keyword in plain}
    return {"anyOf": [plain, {"type": "null"}]} | shared


def _format_check(name: str) -> Callable[[object], bool]:
    pattern = re.compile(FORMAT_PATTERNS[name], re.ASCII | re.IGNORECASE)

    def fits(value: object) -> bool:
        if not isinstance(value, str):
            return True
        if not pattern.fullmatch(value):
            return False
        if name in ("date-time", "time"):
            # This raises ValueError for 30 February or 25 o'clock.
            datetime.fromisoformat(value.upper() if name == "date-time" else f"2000-01-01T{value.upper()}")
        return True

    return fits


@cache
def _format_checker() -> FormatChecker:
    checker = FormatChecker(["date", "ipv4", "ipv6", "uuid"])
    for name in FORMAT_PATTERNS:
        checker.checks(name, raises=ValueError)(_format_check(name))
    return checker


@cache
def _extend_validator(stock: Any) -> Any:
    keywords = (
        stock.VALIDATORS
        | _timed_patterns(stock)
        | {"multipleOf": _multiple_of, "format": _file_or(stock.VALIDATORS["format"])}
    )
    return extend(stock, {name: _unless_nullable(keyword) for name, keyword in keywords.items()})


def _unless_nullable(keyword: Keyword) -> Keyword:
    def check(validator: Any, setting: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
        is_allowed = value is None and schema.get("nullable") is True
        return iter(()) if is_allowed else keyword(validator, setting, value, schema)

    return check


def is_file_schema(schema: Json) -> bool:
    """Return whether the schema asks for a file. Some APIs use the same format for text, such as a path."""
    return (
        isinstance(schema, dict) and schema.get("format") == "file" and "string" not in schema.get("type", "")
    )


def _file_or(other_format: Keyword) -> Keyword:
    def check(validator: Any, format: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
        if not is_file_schema(schema):
            yield from other_format(validator, format, value, schema)
        elif as_file(value) is None and not (value is None and "null" in schema.get("type", "")):
            yield ValidationError(f"{value!r} is not a file. Upload the file, and give the reply here")

    return check


def _multiple_of(validator: Any, step: Json, value: Json, schema: Json) -> Iterator[ValidationError]:
    """Check with exact fractions. jsonschema divides floats, and finds 19.99 / 0.01 = 1998.9999999999998."""
    if not validator.is_type(value, "number"):
        return
    if (isinstance(value, float) and not math.isfinite(value)) or Fraction(repr(value)) % Fraction(
        repr(step)
    ):
        yield ValidationError(f"{value} is not a multiple of {step}")


def _timed_patterns(stock: Any) -> dict[str, Keyword]:
    """Return pattern keywords with a timeout. jsonschema uses `re`, which has none and holds the GIL."""

    def pattern(validator: Any, wanted: str, value: Json, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _matches(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def pattern_properties(
        validator: Any, patterns: Json, value: Json, schema: Json
    ) -> Iterator[ValidationError]:
        for wanted, name in product(patterns, value if isinstance(value, dict) else ()):
            if _matches(wanted, name):
                yield from validator.descend(value[name], patterns[wanted], path=name, schema_path=wanted)

    def additional_properties(
        validator: Any, allowed: Json, value: Json, schema: Json
    ) -> Iterator[ValidationError]:
        pairs = product(schema.get("patternProperties", ()), value if isinstance(value, dict) else ())
        known = {name: True for wanted, name in pairs if _matches(wanted, name)} | schema.get(
            "properties", {}
        )
        yield from stock.VALIDATORS["additionalProperties"](validator, allowed, value, {"properties": known})

    return {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
    }


def _matches(pattern: str, text: str) -> bool:
    return regex.search(pattern, text, timeout=PATTERN_TIMEOUT_SECONDS, concurrent=True) is not None


def _describe(error: ValidationError) -> str:
    if error.validator == "format" and (example := FORMAT_EXAMPLES.get(str(error.validator_value))):
        return f"{error.message}, such as {example}"
    if isinstance(error.instance, int | float):
        return EXPONENT_FORM.sub(lambda found: to_digits(float(found[0])), error.message)
    return error.message


def _shorten(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:150]} … {message[-150:]}"
