"""What each release promised is still there: names, parameters, flags, fields and JSON keys.

A release's listing in tests/data was made by its own code, and is never written again.
"""

import inspect
import json
from pkgutil import resolve_name

import click
import pytest

from pdpp_pipeline.cli import pdpp as root_command
from pdpp_pipeline.home.settings.connection import BUILT_IN
from tests.in_process import pdpp
from tests.store.test_released_homes import shop  # noqa: F401
from tests.support import ROOT

RELEASED = json.loads((ROOT / "tests" / "data" / "surface-v1.json").read_text())


def flags_of(words):
    command = root_command
    for word in words.split():
        command = command.get_command(click.Context(command), word)
    return {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}


def key_paths(value, path=""):
    if isinstance(value, list):
        return {found for item in value for found in key_paths(item, f"{path}[]")}
    items = value.items() if isinstance(value, dict) else ()
    return {found for k, v in items for found in (f"{path}.{k}", *key_paths(v, f"{path}.{k}"))}


def test_commands_keep_their_flags():
    lost = {words: set(flags) - flags_of(words) for words, flags in RELEASED["flags"].items()}
    assert {words: flags for words, flags in lost.items() if flags} == {}


@pytest.mark.usefixtures("shop")
def test_commands_keep_their_json_keys(bench):
    lost = {}
    for words, (status, keys) in RELEASED["json"].items():
        lost[words] = set(keys) - key_paths(pdpp(bench, *words.split(), "--json", status=status))
    assert {words: keys for words, keys in lost.items() if keys} == {}


def test_python_names_take_the_calls_that_they_took():
    broken = {}
    for name, call in RELEASED["python"].items():
        try:
            found = resolve_name(f"pdpp_pipeline.{name}")
            if call is not None:
                signature, (positional, keywords, required) = inspect.signature(found), call
                assert list(signature.parameters)[: len(positional)] == positional
                signature.bind(*positional, **dict.fromkeys(keywords))
                signature.bind(**dict.fromkeys(required))
        except (ImportError, AttributeError, AssertionError, TypeError) as error:
            broken[name] = repr(error)
    assert broken == {}


@pytest.mark.parametrize("key", RELEASED["connectors"])
def test_connectors_keep_their_options_streams_and_fields(key):
    manifest = json.loads((BUILT_IN / key / "manifest.json").read_text())
    names = {f"--set {option}" for option in manifest["options_schema"]["properties"]}
    names |= {f"{s['name']}.{f}" for s in manifest["streams"] for f in s["schema"]["properties"]}
    assert set(RELEASED["connectors"][key]) - names == set()
    assert (BUILT_IN / key / "__main__.py").is_file()


@pytest.mark.parametrize("module", ["assets/definitions.py", "singer/__main__.py"])
def test_modules_that_stored_files_name_stay_in_place(module):
    assert (BUILT_IN.parent / module).is_file()
