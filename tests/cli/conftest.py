import csv
import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from schuss.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


@pytest.fixture
def schuss(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. With `fails`, it must end in one message that holds those words."""
    monkeypatch.chdir(tmp_path)

    def command(line, *more, fails=None):
        outcome = Outcome(run([*line.split(), *map(str, more)]), *capsys.readouterr())
        if fails is None:
            assert outcome.status == 0, outcome.err
        else:
            assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1), outcome
            assert fails in outcome.err
        return outcome

    return command


@pytest.fixture
def houses(tmp_path):
    """houses.csv has 300 rows, and later.csv 100 more. The first are returned."""
    rng = np.random.default_rng(0)
    size, town = rng.uniform(40, 200, 400).round(1), rng.choice(["Ayr", "Bath", "Cork"], 400)
    price = 2000 * size + 50_000 * (town == "Bath") + rng.normal(0, 20_000, 400)
    sold = np.where(price / 60_000 + rng.logistic(size=400) < 4, "yes", "no")
    table = pd.DataFrame({"size": size, "town": town, "price": price.round(), "sold": sold})
    table[:300].to_csv(tmp_path / "houses.csv", index=False)
    table[300:].to_csv(tmp_path / "later.csv", index=False)
    return table[:300]
