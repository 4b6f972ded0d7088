"""Every code block of the manual runs, top to bottom on its page, in an empty folder."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_blocks_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    assert runpy.run_path("page.py")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_use_real_options(page):
    """Most name files that only the reader has, so they are parsed and not run."""
    import shlex

    from typer.main import get_command

    from schuss.cli.commands import app

    commands = get_command(app).commands
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] and words[0].endswith("schuss"):
            assert commands[words[1]].make_context(words[1], words[2:]).params


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_table_of_losses_is_complete():
    from schuss.formulas.losses import LOSSES

    listed = re.findall(r'^\| `"(\w+)"` \|', (ROOT / "docs/estimators.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert listed == list(LOSSES)
