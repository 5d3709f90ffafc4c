"""Every public name has a numpydoc docstring that agrees with its signature, and its examples run."""

import doctest
import inspect

import pytest
from numpydoc.docscrape import NumpyDocString

import tailwise


def public(module):
    for name in module.__all__:
        thing = getattr(module, name)
        if inspect.ismodule(thing):
            yield from public(thing)
            continue
        yield thing
        for base in thing.__mro__ if inspect.isclass(thing) else ():
            members = (getattr(base, name) for name in vars(base) if not name.startswith(("_", "set_")))
            yield from filter(inspect.isroutine, members if base.__module__.startswith("tailwise") else ())


PUBLIC = {f"{thing.__module__}.{thing.__qualname__}": thing for thing in public(tailwise)}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_agrees_with_the_signature(name):
    thing = PUBLIC[name]
    doc = NumpyDocString(inspect.getdoc(thing))
    signature = inspect.signature(thing.__init__ if inspect.isclass(thing) else thing)
    described = {word.strip("* "): entry for entry in doc["Parameters"] for word in entry.name.split(",")}
    parameters = {key: value for key, value in signature.parameters.items() if key not in ("self", "args", "kwargs")}
    assert doc["Summary"] and set(described) == set(parameters)
    for key, parameter in parameters.items():
        is_optional = "default" in described[key].type or "optional" in described[key].type
        assert described[key].type and is_optional == (parameter.default is not parameter.empty)
    assert doc["Returns"] or signature.return_annotation in (None, signature.empty)


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if ">>>" in (thing.__doc__ or "")])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = vars(inspect.getmodule(PUBLIC[name])).copy()
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None)
    assert doctest.DocTestRunner().run(example) == (0, len(example.examples))
