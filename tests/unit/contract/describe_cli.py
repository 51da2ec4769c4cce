"""A program that prints the traits of every command's flags and arguments as JSON.

It takes the root command from `python -m tfenv` as that starts, so it does not depend on where the command is defined.
"""

import json
import runpy
import sys

import click


def traits(parameter, default):
    found = ["required" if parameter.required else "optional"]
    if getattr(parameter, "is_flag", False) or getattr(parameter, "count", False):
        found.append("switch")
    else:
        found.append("takes a value")
    if parameter.multiple or parameter.nargs == -1:
        found.append("repeatable")
    if isinstance(parameter.type, click.Choice):
        found += [f"choice {choice}" for choice in parameter.type.choices]
        if not parameter.type.case_sensitive:
            found.append("any case")
    found.append(f"default {default}" if default else "no default")
    return found


def describe_parameters(context):
    described = {}
    position = 0
    for parameter in context.command.get_params(context):
        found = traits(parameter, context.params.get(parameter.name))
        if isinstance(parameter, click.Argument):
            position += 1
            described[f"argument {position}"] = found
            continue
        long_names = [name for name in parameter.opts if name.startswith("--")]
        for name in parameter.opts:
            if name in long_names:
                described[name] = found
            else:
                described[name] = [f"short for {long_name}" for long_name in long_names]
    return described


def describe_commands(command, name, parent=None):
    context = command.make_context(name, [], parent, resilient_parsing=True)
    path = f"{parent.info_name} {name}" if parent else name
    context.info_name = path
    described = {path: describe_parameters(context)}
    if isinstance(command, click.Group):
        for verb in command.list_commands(context):
            described |= describe_commands(command.get_command(context, verb), verb, context)
    return described


def print_description(root, *arguments, **options):
    print(json.dumps(describe_commands(root, "tfenv")))
    sys.exit(0)


if __name__ == "__main__":
    click.Command.main = print_description
    runpy.run_module("tfenv", run_name="__main__")
