"""Every public name, argument, option and flag. public_names.txt only ever gains lines."""

import dataclasses
import inspect
from pathlib import Path

import typer.main

import tailwise
from tailwise._cli.app import app
from tailwise._methods.registry import PARTS

PINNED = Path(__file__).with_name("public_names.txt")


def arguments(name, function):
    yield name
    for place, own in enumerate(inspect.signature(function).parameters.values()):
        where = place if own.kind is own.POSITIONAL_OR_KEYWORD else "*"
        if own.name not in ("self", "args", "kwargs"):
            yield f"{name} {where} {own.name}" + ("" if own.default is own.empty else f"={own.default!r}")


def names_in(module):
    for name in module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(thing):
            yield from names_in(thing)
        elif not inspect.isclass(thing):
            yield from arguments(path, thing)
        else:
            yield from arguments(path, thing.__init__)
            for base in (base for base in thing.__mro__ if base.__module__.startswith("tailwise")):
                for own in (own for own in vars(base) if not own.startswith(("_", "set_"))):
                    if base is thing or base.__name__ not in ("Distribution", "Parameters"):
                        member = getattr(thing, own)
                        yield from arguments(f"{path}.{own}", member) if callable(member) else [f"{path}.{own}"]


def public_names():
    commands = typer.main.get_command(app).commands
    flags = [
        f"tailwise {name} {flag}" for name, command in commands.items() for own in command.params for flag in own.opts
    ]
    options = [f"method {name} {field.name}" for name, part in PARTS.items() for field in dataclasses.fields(part)]
    return {*names_in(tailwise), *flags, *options, *(f"method {name}" for name in PARTS)}


def test_nothing_is_lost_and_nothing_is_exported_by_accident():
    assert public_names() == set(PINNED.read_text().splitlines())
