"""Python functions and classes as plain data."""

import dataclasses
import enum
import inspect
import typing

import tfenv


def default_text(value):
    if isinstance(value, enum.Enum):
        return repr(value.value)
    if value is None or isinstance(value, str | int | float | tuple | list | dict):
        return repr(value)
    return "<instance>"


def parameters(function):
    """The parameters as they are written, without annotations: ["a", "b=None", "*", "c=()"]."""
    factories = {}
    if dataclasses.is_dataclass(function):
        factories = {field.name: field.default_factory for field in dataclasses.fields(function)}
    written = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            written.append(str(parameter.replace(annotation=parameter.empty)))
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in written:
            written.append("*")
        text = name
        if callable(factories.get(name)):
            text += f"={default_text(factories[name]())}"
        elif parameter.default is not parameter.empty:
            text += f"={default_text(parameter.default)}"
        if parameter.kind is parameter.POSITIONAL_ONLY:
            text += " (positional only)"
        written.append(text)
    return written


def classes_in(annotation):
    """The classes of tfenv that an annotation such as `tuple[Gpu, ...] | None` names."""
    if arguments := typing.get_args(annotation):
        return [found for argument in arguments for found in classes_in(argument)]
    if isinstance(annotation, type) and annotation.__module__.startswith("tfenv."):
        return [annotation]
    return []


def class_at(route):
    """The class of the values at a route such as Plan.runtimes.requires, wherever that class is defined."""
    exported, *attributes = route.split(".")
    found = getattr(tfenv, exported)
    for name in attributes:
        member = inspect.getattr_static(found, name, None)
        if isinstance(member, property):
            annotation = typing.get_type_hints(member.fget)["return"]
        else:
            annotation = typing.get_type_hints(found)[name]
        (found,) = classes_in(annotation)
    return found
