"""Validates one part of a file against its model. It reports what is wrong, and returns what is not."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from agent_nodes import plugins
from agent_nodes.contract import NodeConfig
from agent_nodes.values import Json
from definitions.field_errors import describe, translate
from definitions.format import with_placement
from definitions.report import Place, Report
from definitions.salvage import FAMILIES, Salvage, field_names, plugin_named
from definitions.spelling import respell


@dataclass(frozen=True)
class Reading:
    value: Any
    """The validated model, or else a salvaged one; None if what was written is not an object."""
    is_coherent: bool
    """False if the fields do not fit together, so that nothing should be concluded from them."""
    plugin: Any = None


class FieldsReader:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._salvage = Salvage()

    def read(self, model: type[BaseModel], written: Json, place: Place) -> Reading:
        if not self._is_object(written, place):
            return Reading(None, False)
        try:
            return Reading(model.model_validate(written), True)
        except ValidationError as error:
            salvaged = self._salvage.read(model, written)
            self._add(error, written, place)
            return Reading(salvaged, self._check_whole(model, written, error, place))

    def read_plugin(self, family: type[BaseModel], written: Json, place: Place) -> Reading:
        """Read a node of the graph (`NodeConfig`) or a tool (`ToolConfig`) with the model that it names."""
        if not self._is_object(written, place):
            return Reading(None, False)
        plugin, is_named = plugin_named(family, written)
        model = plugin.Config if plugin else family
        model = with_placement(model) if family is NodeConfig else model
        if is_named:
            reading = self.read(model, written, place)
            return Reading(reading.value, reading.is_coherent, plugin)
        group, by = FAMILIES[family]
        try:
            plugins.choose(group, written, by, "node" if family is NodeConfig else "tool")
        except ValueError as error:
            self._report.error(f"unknown_{by}", f"{place.subject}: {error}", place, by)
        return Reading(self._salvage.read(model, written), False, plugin)

    def _is_object(self, written: Json, place: Place) -> bool:
        if not isinstance(written, dict):
            message = f"{place.subject} must be an object with fields, not {describe(written)}."
            self._report.error("invalid_field", message, place)
        return isinstance(written, dict)

    def _add(self, error: ValidationError, written: Json, place: Place) -> None:
        for finding in translate(error, place.subject, written, self._salvage):
            self._report.error(finding.code, finding.message, place, *finding.path)

    def _check_whole(
        self, model: type[BaseModel], written: Json, error: ValidationError, place: Place
    ) -> bool:
        """Apply the rules between fields, which pydantic skips as long as any one field is wrong."""
        wrong = {details["loc"][:1] for details in error.errors()}
        if () in wrong:
            return False
        fields = field_names(model)
        of_any_node = field_names(with_placement(NodeConfig)) if issubclass(model, NodeConfig) else []
        meant = respell(written, fields)
        rest = {
            key: value
            for key, value in meant.items()
            if key in fields and not (key in of_any_node and (key,) in wrong)
        }
        try:
            model.model_validate(rest | ({"id": "_"} if of_any_node else {}))
        except ValidationError as second:
            if any(details["loc"] for details in second.errors()):
                return True
            # With an unknown field, the rule may be broken only because that field was meant to meet it.
            if written.keys() <= set(fields):
                self._add(second, rest, place)
            return False
        return True
