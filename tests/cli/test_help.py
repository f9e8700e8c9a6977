"""What the command line promises before any data is read."""

import re
import shlex
import subprocess
import sys
from importlib.metadata import version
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


def documented():
    """The flags in the first cells of each section's table, with those of groups it links to."""
    parts = re.split(r"^## +(.*)\n", REFERENCE.read_text(), flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2], strict=True))
    by_anchor = {title.lower().replace(" ", "-"): text for title, text in sections.items()}

    def own(text):
        cells = re.findall(r"^\| (`.*?`) \|", text, flags=re.MULTILINE)
        return set(re.findall(r"--[\w-]+", " ".join(cells)))

    return {
        title: own(text).union(*(own(by_anchor[a]) for a in re.findall(r"\(#(\w+-flags)\)", text)))
        for title, text in sections.items()
        if not title.endswith(" flags")
    }


def test_the_reference_lists_exactly_each_commands_options():
    assert documented() == {name: flags_of(name) for name in COMMANDS}
