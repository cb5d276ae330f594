"""Results go to standard output, and progress to standard error. No data is ever read as markup or as an escape."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

EPOCH = datetime.fromtimestamp(0, UTC)
_UNLIMITED_WIDTH = 1_000_000


def printable(text: str) -> str:
    """Spells out whatever a terminal would act on or hide."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_bytes(data: bytes) -> str:
    return printable(data.decode(errors="backslashreplace"))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def offsets_text(offsets: range) -> str:
    return str(offsets.start) if len(offsets) == 1 else f"{offsets.start}-{offsets.stop - 1}"


def time_text(timestamp_ms: int) -> str:
    if timestamp_ms < 0:
        return "-"
    try:
        return (EPOCH + timedelta(milliseconds=timestamp_ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except OverflowError:
        return str(timestamp_ms)


def say(line: str = "") -> None:
    _write(printable(line) + "\n")


def print_json(value: object) -> None:
    """One line of ASCII, whatever the value holds."""
    _write(json.dumps(value) + "\n")


def print_result(value: object, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(sentence)


def print_table(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Numbers align right, and None is a dash. Only on a terminal is a row ever folded."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [list(row) for row in rows]
    table = Table(box=None, pad_edge=False, header_style="bold")
    for number, column in enumerate(columns):
        is_numeric = any(isinstance(row[number], int) for row in cells)
        table.add_column(column.upper(), justify="right" if is_numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*(Text("-" if cell is None else printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH)
    with console.capture() as captured:
        console.print(table)
    _write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


@contextmanager
def progress(label: str, total_bytes: int | None, *, wanted: bool = True) -> Iterator[Callable[[int], object]]:
    """Yields a function that is told of more bytes done. It draws only on a terminal, and leaves no trace."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda _size: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (label, bars.BarColumn(), bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total_bytes)
        yield lambda size: bar.advance(task, size)


def _write(text: str) -> None:
    encoding = sys.stdout.encoding
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
