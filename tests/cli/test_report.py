import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

ATTACK = '<script>alert("$x^$")</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())

    def after(self, title):
        return float(re.sub("[^-+.e0-9]", "", self.texts[self.texts.index(title) + 1]))


def test_the_page_stands_alone_and_keeps_text_as_text(schuss, houses):
    table = houses.assign(town=houses["town"].replace("Bath", ATTACK)).rename(columns={"size": "<img src=x>"})
    table.to_csv("odd.csv", index=False)
    found = schuss("fit odd.csv -t town --report r.html --json").json
    page = Page("r.html")
    assert "script" not in page.tags
    assert [link[:18] for link in page.links] == ["data:image/svg+xml"] * 2
    assert {ATTACK, "<img src=x>", "Convergence", "Conditioning", "Data"} <= set(page.texts)
    assert page.after("accuracy") == pytest.approx(found["test"]["scores"]["accuracy"], rel=1e-3)


def test_conditioning_matches_the_gram_matrix(schuss, houses):
    houses[["size", "price"]].to_csv("line.csv", index=False)
    schuss("fit line.csv -t price --report r.html")
    page, X = Page("r.html"), np.column_stack([houses["size"], np.ones(300)])
    assert page.after("condition number, L/μ") == pytest.approx(np.linalg.cond(X.T @ X), rel=1e-3)
    assert any(text.startswith("Residuals") for text in page.texts)
