"""Run import-linter on the package as it is installed, with cli/ inside kgml/.

In the checkout it cannot see kgml.cli. A planted upward import then shows that the check can fail.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def lint(folder: str) -> subprocess.CompletedProcess[str]:
    linter = Path(sys.executable).with_name("lint-imports")
    return subprocess.run(
        [linter, ROOT / "pyproject.toml", "--no-cache"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": folder},
        capture_output=True,
        text=True,
    )


with tempfile.TemporaryDirectory() as folder:
    package = shutil.copytree(ROOT / "kgml", Path(folder, "kgml"))
    shutil.copytree(ROOT / "cli", package / "cli")
    result = lint(folder)
    print(result.stdout, result.stderr)
    if result.returncode:
        sys.exit(result.returncode)
    (package / "experiments" / "planted.py").write_text("import kgml.cli.main\n")
    if "kgml.experiments.planted -> kgml.cli.main" not in lint(folder).stdout:
        sys.exit("import-linter missed a planted import of kgml.cli")
