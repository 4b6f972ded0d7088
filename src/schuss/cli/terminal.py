"""What the command line shows: results on standard output, messages and progress on standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from schuss.text import inert


def say(message: object) -> None:
    print(inert(message), file=sys.stderr)


def note(sentence: str) -> None:
    say(f"Note: {sentence}")


def show(line: str = "") -> None:
    print(inert(line))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print names on the left and figures on the right. Cells are never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(Text(inert(title)), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


def show_json(result: Any) -> None:
    print(as_json(result, indent=2))


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_finite(value), indent=indent, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def progress(first: str, shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Yield a function that sets one passing line of progress, which only a terminal shows."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task(inert(first), total=None)
        yield lambda text: display.update(task, description=inert(text))
