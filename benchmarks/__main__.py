"""Runs the benchmark suites and prints their tables as Markdown."""

import platform
from collections.abc import Iterable
from importlib import import_module

import click

from benchmarks.timing import THREADS, Comparison, duration
from scorewright_runtime.description import Cell, Table

SPEED_SUITES = ("additive", "resampling", "cascade", "sequence")
SUITES = (*SPEED_SUITES, "scorecard", "limits", "interfaces", "scale", "spark", "accuracy")


@click.command()
@click.argument("suites", type=click.Choice(SUITES), nargs=-1)
@click.option("--tables", is_flag=True, help="Also print each method's own accuracy tables.")
def main(suites: tuple[str, ...], tables: bool) -> None:
    """Time scorewright beside its peers, in one run on equal threads.

    Without SUITES, the five methods are timed. `interfaces` times each of them through every
    interface, on three shapes of table. Public data sets are used where they are present.
    """
    click.echo(f"{platform.platform()}, Python {platform.python_version()}, {THREADS} threads")
    for name in suites or SPEED_SUITES:
        suite = import_module(f"benchmarks.{name}")
        is_timed = hasattr(suite, "comparisons")
        if is_timed:
            header = ("job", "peer", "ours", "peer's", "ratio", "goal")
            print_table(name, header, map(as_row, suite.comparisons()))
        if hasattr(suite, "tables") and (tables or not is_timed):
            for table in suite.tables():
                print_own_table(table)


def as_row(found: Comparison) -> tuple[Cell, ...]:
    ratio = found.theirs / found.ours
    goal = "" if found.goal is None else f"{found.goal:.3g}x{', missed' * (ratio < found.goal)}"
    return (
        found.job,
        found.peer,
        duration(found.ours),
        duration(found.theirs),
        f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x",
        goal,
    )


def print_own_table(table: Table) -> None:
    print_table(table.title, table.header, table.rows)
    if table.note:
        click.echo(f"\n{table.note}")


def print_table(title: str, header: tuple[str, ...], rows: Iterable[tuple[Cell, ...]]) -> None:
    def print_row(cells: Iterable[Cell]) -> None:
        texts = (f"{c:.4f}" if isinstance(c, float) else "" if c is None else str(c) for c in cells)
        click.echo(f"| {' | '.join(texts)} |")

    click.echo(f"\n### {title}\n")
    print_row(header)
    print_row(["---"] * len(header))
    for row in rows:
        print_row(row)


if __name__ == "__main__":
    main()
