import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from textnn.cli.app import app
from textnn.config.checking import check
from textnn.config.loading import is_override, overridden, parse_overrides
from textnn.config.schema import Config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = re.findall(r"(?m)^\|.*\| ((?:`[^`]+=[^`]+` ?)+) \|$", (ROOT / "docs/techniques.md").read_text("utf-8"))


def test_the_config_page_is_current():
    made = subprocess.check_output(
        [sys.executable, "-X", "utf8", ROOT / "scripts/config_reference.py"], encoding="utf-8"
    )
    assert (ROOT / "docs/config.md").read_text("utf-8") == made


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8"))
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_commands_page_has_every_command_and_option():
    usage = (ROOT / "docs/commands.md").read_text("utf-8").split("```")[1]
    shown = {entry.split()[0]: set(re.findall(r"-[-\w]+", entry)) for entry in usage.split("\ntextnn ")[1:]}
    for name, command in typer.main.get_command(app).commands.items():
        options = [option.secondary_opts or option.opts for option in command.params]
        assert shown[name] == {names[0] for names in options if names[0].startswith("-")}, name


def test_every_example_of_a_technique_is_a_valid_config():
    assert len(EXAMPLES) > 40
    for example in EXAMPLES:
        overrides = re.findall("`([^`]+)`", example)
        assert all(map(is_override, overrides))
        check(Config, overridden({"model": {"type": "dan"}}, parse_overrides(overrides)), example)
