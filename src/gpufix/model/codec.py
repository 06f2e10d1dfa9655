"""One JSON codec for every dataclass in the model.

Fields that hold their default are still written, so that readers never need to know the defaults. Unknown keys are
ignored and missing ones take their default, so a format can gain fields without a migration. Where an older
format held a field's meaning in another way, the class's static method `upgrade(data)` translates it first.

A field may give its class by its full name, in quotes. That module is then loaded only when a value needs it.
A target compiles all that it loads, so this spares a probe the classes that few snapshots hold.
"""

import dataclasses
from functools import lru_cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, Callable, Dict, ForwardRef, Literal, Tuple, Type, TypeVar, Union, cast

T = TypeVar("T")
Where = Tuple[Union[str, int], ...]
Decoder = Callable[[Any], Any]

_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class DecodeError(ValueError):
    def __init__(self, where: Where, problem: str) -> None:
        place = ".".join(map(str, where)) or "top level"
        super().__init__(f"{place}: {problem}")
        self.where = where
        self.problem = problem

    def inside(self, key: Union[str, int]) -> "DecodeError":
        return type(self)((key, *self.where), self.problem)


class UnknownValue(DecodeError):
    """Text stands where text belongs, but it is none of the values that the field may have."""


def encode(value: Any) -> Any:
    """Turn a model value into plain JSON data. A class with a KIND is tagged, so that unions can be decoded."""
    if value is None or type(value) in _SCALARS:
        return value
    if isinstance(value, (tuple, list)):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(value[key]) for key in sorted(value)}
    if not dataclasses.is_dataclass(value):
        return value
    data = {}
    if hasattr(value, "KIND"):
        data["kind"] = value.KIND
    for name in _field_names(cast(Any, type(value))):
        data[name] = encode(getattr(value, name))
    return data


@lru_cache(maxsize=None)
def _field_names(kind: Any) -> Tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def decode(wanted: Type[T], data: Any) -> T:
    """Build `wanted` from plain JSON data, checking every type on the way."""
    return cast(T, decoder_for(cast(Any, wanted))(data))


@lru_cache(maxsize=None)
def decoder_for(wanted: Any) -> Decoder:
    """A type is examined once, however many values it has."""
    if wanted in _SCALARS:
        return partial(_scalar, wanted)
    if isinstance(wanted, ForwardRef):
        return partial(_by_name, wanted.__forward_arg__)
    origin = getattr(wanted, "__origin__", None)
    if origin is Literal:
        return partial(_one_of, wanted.__args__)
    if origin is Union:
        return _union_decoder(wanted.__args__)
    if origin is tuple:
        return partial(_tuple, decoder_for(wanted.__args__[0]))
    if origin is dict:
        return partial(_dict, decoder_for(wanted.__args__[1]))
    return _class_decoder(wanted)


def _union_decoder(choices: Tuple[Any, ...]) -> Decoder:
    members = [member for member in choices if member is not type(None)]
    if len(members) == 1:
        decoder = decoder_for(members[0])
    else:
        decoder = partial(_tagged, {member.KIND: member for member in members})
    if type(None) in choices:
        return partial(_optional, decoder)
    return decoder


def _by_name(full_name: str, data: Any) -> Any:
    module, _, name = full_name.rpartition(".")
    return decoder_for(getattr(import_module(module), name))(data)


def _scalar(wanted: type, data: Any) -> Any:
    if type(data) is wanted or (wanted is float and type(data) is int):
        return data
    raise DecodeError((), f"expected {_SCALARS[wanted]}")


def _one_of(values: Tuple[Any, ...], data: Any) -> Any:
    if data in values:
        return data
    choices = ", ".join(map(str, values))
    error = UnknownValue if isinstance(data, str) else DecodeError
    raise error((), f"expected one of {choices}, and not {data!r:.40}")


def _optional(decoder: Decoder, data: Any) -> Any:
    return None if data is None else decoder(data)


def _tagged(members: Dict[str, Any], data: Any) -> Any:
    kind = data.get("kind") if isinstance(data, dict) else None
    if not isinstance(kind, str) or kind not in members:
        raise DecodeError((), f"unknown kind {kind!r}")
    return decoder_for(members[kind])(data)


def _tuple(decoder: Decoder, data: Any) -> Any:
    if not isinstance(data, list):
        raise DecodeError((), "expected a list")
    items = []
    try:
        for item in data:
            items.append(decoder(item))
    except DecodeError as error:
        raise error.inside(len(items)) from None
    return tuple(items)


def _dict(decoder: Decoder, data: Any) -> Any:
    if not isinstance(data, dict):
        raise DecodeError((), "expected an object")
    items = {}
    try:
        for key, item in data.items():
            items[key] = decoder(item)
    except DecodeError as error:
        raise error.inside(key) from None
    return items


def _class_decoder(wanted: Any) -> Decoder:
    fields = dataclasses.fields(wanted)
    parts = [(field.name, field.type, decoder_for(cast(Any, field.type))) for field in fields]
    required = [field.name for field in fields if _is_required(field)]
    upgrade = getattr(wanted, "upgrade", None)

    def decode_class(data: Any) -> Any:
        if not isinstance(data, dict):
            raise DecodeError((), "expected an object")
        if isinstance(upgrade, FunctionType):
            data = upgrade(data)
        values = {}
        try:
            for name, plain, decoder in parts:
                if name in data:
                    value = data[name]
                    values[name] = value if type(value) is plain else decoder(value)
        except DecodeError as error:
            raise error.inside(name) from None
        for name in required:
            if name not in values:
                raise DecodeError((), f"the key {name!r} is missing")
        return wanted(**values)

    return decode_class


def _is_required(field: Any) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
