"""The manual's Python blocks and schuss commands run, top to bottom on its page, in an empty folder."""

import re
import runpy
import shlex
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from typer.main import get_command

from schuss.cli import run
from schuss.cli.commands import app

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


def commands(page):
    lines = (shlex.split(line, comments=True) for line in "".join(blocks(page, "sh")).splitlines())
    return [words[1:] for words in lines if words[:1] and words[0].endswith("schuss")]


def write_readers_files():
    """Small stand-ins for the files that the manual's commands name."""
    rng = np.random.default_rng(0)
    size, town = rng.uniform(1, 3, 200).round(2), rng.choice(["Ayr", "Bath"], 200)
    rows, sign = pd.DataFrame({"size": size, "town": town}), size + rng.normal(size=200) > 2
    for name in ("houses.csv", "new.csv", "sold-later.csv"):
        rows.assign(id=range(200), price=size + rng.normal(size=200)).to_csv(name, index=False)
    rows.assign(years=rng.uniform(1, 2, 200), claims=rng.poisson(size)).to_csv("claims.csv", index=False)
    texts = (" ".join(rng.choice([*"abcdefgh", "win" if spam else "hello"], 6)) for spam in sign)
    messages = (f"{'spam' if spam else 'ham'}\t{text}\n" for spam, text in zip(sign, texts, strict=True))
    Path("messages.tsv").write_text("".join(messages))
    for name in ("train.svm", "test.svm"):
        Path(name).write_text("".join(f"{int(label)} 1:{value}\n" for label, value in zip(sign, size, strict=True)))
    for name in ("logs/0.parquet", "logs/1.parquet", "test/0.parquet"):
        Path(name).parent.mkdir(exist_ok=True)
        rows.assign(clicked=sign).to_parquet(name)


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_readers_files()
    if page.name == "README.md":  # Its commands use the table that its Python saves.
        test_python_blocks_run(page, tmp_path, monkeypatch)
    for words in commands(page):
        if "--scheduler" in words:  # The manual's address may be somebody's real cluster.
            assert get_command(app).commands[words[0]].make_context(words[0], words[1:]).params
            continue
        assert run(words) == 0, (words, capsys.readouterr().err)
        assert all(Path(name).exists() for option, name in pairwise(words) if option in ("-o", "--report"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_table_of_losses_is_complete():
    from schuss.formulas.losses import LOSSES

    listed = re.findall(r'^\| `"(\w+)"` \|', (ROOT / "docs/estimators.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert listed == list(LOSSES)
