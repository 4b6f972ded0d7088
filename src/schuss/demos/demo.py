"""What a worked example leaves: sentences, the figures behind them, and pictures."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from schuss.atomic import replacing
from schuss.demos import DEMOS
from schuss.text import inert


@dataclass
class Demo:
    name: str
    lines: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return DEMOS[self.name]

    def __str__(self) -> str:
        return "\n".join(map(inert, (self.title, "", *self.lines)))

    def axes(self, name: str, *titles: str, solid: int | None = None) -> list[Any]:
        """A new figure with a panel per title. Panel number `solid` has three dimensions."""
        figure = self.figures[name] = Figure((0.6 + 4.9 * len(titles), 4.0), layout="constrained")
        return [
            figure.add_subplot(1, len(titles), k + 1, title=title, projection="3d" if k == solid else None)
            for k, title in enumerate(titles)
        ]

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        paths = [Path(folder, f"{self.name}-{name}.png") for name in self.figures]
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, figure in zip(paths, self.figures.values(), strict=True):
            with replacing(path) as draft:
                figure.savefig(draft, format="png", dpi=90)
        return paths
