"""What the command line promises before any data is read."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

import pytest
import typer

from kgml.cli.main import build_app

COMMANDS = typer.main.get_command(build_app()).commands
REFERENCE = Path(__file__).parents[2] / "docs" / "reference/commands.md"
HEAVY = {"matplotlib", "numpy", "pandas", "pgmpy", "pyarrow", "scipy", "shap", "sklearn", "torch"}


def flags_of(name):
    options = (option for option in COMMANDS[name].params if option.param_type_name == "option")
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def test_help_loads_no_heavy_library():
    script = (
        "import contextlib, sys\n"
        "from kgml.cli.main import main\n"
        f"for words in {[['--help'], *([name, '--help'] for name in COMMANDS)]}:\n"
        "    with contextlib.suppress(SystemExit): main(words)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    loaded = set(done.stderr.split())
    assert "kgml.cli.evaluate" in loaded
    assert not loaded & HEAVY


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_parses(kgml, name):
    shown = kgml(name, "--help").stdout
    examples = re.findall(rf"kgml {name}\b.*", shown.partition("Example")[2].partition("╭")[0])
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example)[2:])


def test_version(kgml):
    assert kgml("--version").stdout == f"kgml {version('kgml')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("kgml make", ["make-biased"]), ("kgml init --tar", ["--target"])]
)
def test_completion(kgml, monkeypatch, typed, offered):
    monkeypatch.setenv("_KGML_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert kgml().stdout.split() == offered


def sections():
    """The reference's text under each heading."""
    parts = re.split(r"^## +(.*)\n", REFERENCE.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def table_rows(text):
    """The flags in the first cell of each row, with the row's meaning."""
    rows = re.findall(r"^\| (`--.*?`) \| (.*) \|$", text, flags=re.MULTILINE)
    return [(re.findall(r"--[\w-]+", cell), meaning) for cell, meaning in rows]


def documented(name):
    """The meaning of each flag in a command's own table, or in a group that it links to."""
    texts = sections()
    groups = re.findall(r"\(#(\w+)-flags\)", texts[name])
    tables = [*(texts[f"{group.title()} flags"] for group in groups), texts[name]]
    return {flag: said for text in tables for flags, said in table_rows(text) for flag in flags}


def default_of(option):
    """As `--help` shows it, or None if the option has none."""
    if isinstance(option.show_default, str):
        return option.show_default
    if option.default is None or option.default is False:
        return None
    if option.default is True:
        return option.opts[0]
    return f"{option.default:,}" if isinstance(option.default, int) else str(option.default)


def test_the_reference_lists_exactly_the_commands_in_their_order():
    index = re.findall(r"^\| \[([\w-]+)\]\(#\1\)", REFERENCE.read_text("utf-8"), re.MULTILINE)
    assert index == [title for title in sections() if not title.endswith(" flags")] == [*COMMANDS]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_agrees_with_each_commands_options(name):
    meanings = documented(name)
    assert set(meanings) == flags_of(name)
    for option in COMMANDS[name].params:
        if option.param_type_name != "option":
            continue
        meaning = meanings[option.opts[0]]
        stated = re.search(r"Default: (.*)\.$", meaning.replace("`", ""))
        if default_of(option) is not None:
            assert stated and stated[1] == default_of(option), option.opts
        elif stated:  # the library supplies this default, and the help text names it
            assert all(word in option.help for word in re.findall(r"\w+", stated[1])), option.opts
        if "Repeatable" in meaning:
            assert option.multiple, option.opts


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_opens_with_each_commands_arguments_and_required_options(name):
    usage = re.match(rf"\s*`kgml {name}\b(.*?)`", sections()[name])[1].split()
    leading = takewhile(lambda word: re.fullmatch(r"\[?(?!KNOWLEDGE)[A-Z]+\]?", word), usage)
    arguments = [each for each in COMMANDS[name].params if each.param_type_name == "argument"]
    assert [word.strip("[]") for word in leading] == [each.name.upper() for each in arguments]
    for each in COMMANDS[name].params:
        if each.required:
            assert (each.name.upper() if each in arguments else each.opts[0]) in usage
    assert set(re.findall(r"--[\w-]+", " ".join(usage))) <= flags_of(name)
