import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(program):
    """Return a program's path. Without it the test is skipped, but in CI it fails."""
    path = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ["PATH"]])
    if not (found := shutil.which(program, path=path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found
