"""Runs the tutorial from its page, and checks what the page says will happen."""

import re
import shlex
from pathlib import Path

import pandas as pd

PAGE = (Path(__file__).parents[2] / "docs" / "tutorials/lender.md").read_text()


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, flags=re.DOTALL | re.MULTILINE))


def test_the_tutorial_runs_as_written(kgml, monkeypatch):
    printed = {}
    for program, *words in map(shlex.split, blocks("sh").splitlines()):
        if program == "cd":
            monkeypatch.chdir(*words)
        else:
            assert program == "kgml"
            printed.setdefault(words[0], []).append(kgml(*words).stdout)

    for diagnosis in printed["diagnose"]:
        assert re.search(r"self-employed.* default.*yes.* too rare", diagnosis)
    assert "Verdict: helped" in printed["correct"][0]
    assert Path("model/report.html").is_file()
    after, before = (
        float(re.search(r"^self-employed.* (\S+) +\S+$", table, flags=re.MULTILINE)[1])
        for table in printed["evaluate"]
    )
    assert after < 0.8 * before

    names = {}
    exec(blocks("python"), names)
    written = pd.read_csv("scores.csv")
    assert list(written) == ["id", "prediction", "p_no", "p_yes"]
    pd.testing.assert_frame_equal(names["scores"], written, check_dtype=False)
    assert (names["risk"] - written.p_yes).abs().mean() < 0.03
