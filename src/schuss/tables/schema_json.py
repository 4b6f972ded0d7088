"""The schema in a model file. Every release must read this format, so change it only under a new version."""

from dataclasses import fields
from typing import Any

import numpy as np

from schuss.errors import InputError
from schuss.tables.saved import Check, is_finite, is_names, is_text, list_of, of_type, one_of, record
from schuss.tables.schema import Schema

VERSION = 1

_SCHEMA: dict[str, Check] = {
    "version": lambda version: type(version) is int and version == VERSION,
    "inputs": is_names,
    "numbers": is_names,
    "fills": list_of(is_finite),
    "with_gaps": is_names,
    "spellings": of_type(dict),
    "columns": list_of(of_type(dict)),
    "notes": list_of(is_text),
}


def schema_to_json(schema: Schema) -> dict[str, Any]:
    return {
        "version": VERSION,
        "inputs": list(schema.input_names),
        "numbers": list(schema.number_names),
        "fills": schema.fills.tolist(),
        "with_gaps": list(schema.with_gaps),
        "spellings": {name: _to_object(spelling) for name, spelling in schema.spellings.items()},
        "columns": [{"type": type(column).__name__.lower(), **_to_object(column)} for column in schema.columns],
        "notes": list(schema.notes),
    }


def _to_object(part: Any) -> dict[str, Any]:
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in values.items()}


def schema_from_json(saved: object) -> Schema:
    parts = record(saved, _SCHEMA, "schema")
    schema = Schema(
        parts["inputs"],
        parts["numbers"],
        np.array(parts["fills"], np.float64),
        parts["with_gaps"],
        {name: _spelling(spelling) for name, spelling in parts["spellings"].items()},
        tuple(map(_column, parts["columns"])),
        parts["notes"],
    )
    used = schema.used_names
    if not used or len(set(used)) < len(used) or not set(used) <= set(schema.input_names):
        raise InputError("The saved schema must use some of its input columns, each at most once.")
    if len(schema.fills) != len(schema.number_names):
        raise InputError("The saved schema must have one fill value for each number column.")
    if not {*schema.with_gaps, *schema.spellings} <= set(schema.number_names):
        raise InputError("The saved schema describes a number column that it does not have.")
    return schema


def _spelling(saved: object) -> Any:
    from schuss.tables.columns import Spelling  # Plain schemas load without Arrow.

    def is_unit(unit: object) -> bool:
        return isinstance(unit, str) and unit.isprintable()

    checks = {"decimal": one_of((".", ",")), "unit": is_unit, "lenient": of_type(bool)}
    return Spelling(**record(saved, checks, "number spelling"))


def _column(saved: dict[str, Any]) -> Any:
    from schuss.tables.columns import Category, Date, Text
    from schuss.tables.dates import CALENDAR, ORDERS

    date: dict[str, Check] = {
        "origin": is_finite,
        "calendar": lambda entries: is_names(entries) and set(entries) <= set(CALENDAR),
        "order": one_of((None, *ORDERS)),
        "lenient": of_type(bool),
    }
    kinds: dict[str, tuple[type, dict[str, Check]]] = {
        "category": (Category, {"levels": is_names}),
        "text": (Text, {"words": is_names}),
        "date": (Date, date),
    }
    if not one_of(kinds)(saved.get("type")):
        raise InputError(f"A column of the saved schema must have one of the types {', '.join(kinds)}.")
    kind, checks = kinds[saved["type"]]
    parts = record(saved, {"type": is_text, "name": is_text, "has_gaps": of_type(bool), **checks}, "column")
    del parts["type"]
    return kind(**parts)
