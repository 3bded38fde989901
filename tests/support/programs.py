import os
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def require(program):
    """Return a program's path. Without it the test is skipped, but in CI it fails."""
    own = ROOT / ".tools" / "bin", Path(sys.executable).parent
    path = os.pathsep.join([*map(str, own), os.environ["PATH"]])
    if not (found := shutil.which(program, path=path)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return found
