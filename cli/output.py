"""What commands print: JSON, tables and progress. Results go to stdout and progress to stderr.

Import this inside a command, not at the top of its file: rich is slow to import.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

ABSENT = "–"
_UNLIMITED_WIDTH = 10_000


def print_json(document: object) -> None:
    """Dataclasses and numpy values are converted. NaN and infinity become null."""
    print(msgspec.json.format(msgspec.json.encode(document, enc_hook=_from_numpy)).decode())


def _from_numpy(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise NotImplementedError(f"{type(value).__name__} has no JSON form")


def stdout_console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = _UNLIMITED_WIDTH  # a pipe has no edge to cut numbers off at
    return console


def print_table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    title: str = "",
    notes: Iterable[str] = (),
    text_columns: int = 1,
) -> None:
    """The first `text_columns` are aligned left and the rest right. No text is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(cell) for cell in row))
    console = stdout_console()
    if title:
        console.print(Text(title, style="bold"))
    console.print(table)
    for note in notes:
        console.print(Text(note))


def number(value: float | None, spec: str) -> str:
    """Format a figure that may be absent, as in `number(outage, ".1%")`."""
    return ABSENT if value is None or np.isnan(value) else format(value, spec)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and yield a function that advances it by an amount."""
    console = Console(stderr=True)
    if not console.is_terminal:  # an older rich prints a blank line even for a disabled bar
        yield lambda amount: None
        return
    label = TextColumn("{task.description}", markup=False)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
