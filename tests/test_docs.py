"""The manual against the code."""

import dataclasses
import json
import re
import shlex
import subprocess
import sys

import pytest
import typer
from pydantic import BaseModel, SecretStr

from nextclick.agents.settings import Settings, load_settings
from nextclick.pipeline.cli import app
from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def described_settings(section=None, prefix=""):
    """Each setting's default as the manual writes it, and its description in the code."""
    section = section or Settings()
    if dataclasses.is_dataclass(section):
        fields = {field.name: None for field in dataclasses.fields(section)}
    else:
        fields = {name: field.description for name, field in type(section).model_fields.items()}
    found = {}
    for name, description in fields.items():
        value = getattr(section, name)
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            found |= described_settings(value, f"{prefix}{name}.")
        else:
            unset = value is None or isinstance(value, SecretStr)
            found[prefix + name] = ("" if unset else f"`{json.dumps(value)}`", description)
    return found


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_settings_page_has_every_setting_with_its_default():
    rows = re.findall(
        r"^\| `([a-z_.]+)` \| (.*?) ?\|", (ROOT / "docs/settings.md").read_text(), re.M
    )

    assert dict(rows) == {name: default for name, (default, _) in described_settings().items()}


@pytest.mark.parametrize("name", ["settings", "operations"])
def test_the_settings_in_examples_are_valid(name, tmp_path):
    examples = blocks(ROOT / f"docs/{name}.md", "toml")
    assert examples
    for example in examples:
        (tmp_path / "example.toml").write_text(example)
        assert load_settings(tmp_path / "example.toml") != Settings()


def test_every_command_in_the_manual_is_one_that_the_program_takes():
    shell = "\n".join(block for page in PAGES for block in blocks(page, "(?:sh|bash|console)"))
    lines = re.findall(r"^(?:\$ )?(?:\.venv/bin/)?nextclick (.*)", shell.replace("\\\n", ""), re.M)
    assert len(lines) > 20
    for line in lines:
        command, words = (
            typer.main.get_command(app),
            shlex.split(re.split(r" [|>&] ?", line)[0], True),
        )
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("nextclick", words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_help_loads_none_of_the_heavy_libraries():
    code = "import sys, nextclick.pipeline.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout

    assert "typer" in loaded.split()
    assert not {"numpy", "polars", "pydantic", "faust", "confluent_kafka"} & set(loaded.split())
