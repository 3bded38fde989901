import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.programs import ROOT


def test_every_dependency_is_pinned_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line.split()[0].split("==") for line in lines if not line.startswith("#")]
    for needed in (Requirement(text) for group in groups for text in group):
        if needed.name != project["name"]:
            versions = [version for name, version in pins if name == canonicalize_name(needed.name)]
            assert versions, f"{needed} has no pin: run `make pins`"
            assert all(version in needed.specifier for version in versions), needed
