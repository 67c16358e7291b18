"""Runs the benchmark suites and prints their tables as Markdown."""

import platform
import warnings
from importlib import import_module
from itertools import tee

import click

from benchmarks.publishing import PAGES, publish
from benchmarks.timing import THREADS

SUITES = {
    "speed": (
        *("interfaces", "additive", "resampling", "cascade", "sequence"),
        *("shapes", "converted", "limits", "commands", "scale", "spark", "deployment"),
    ),
    "quality": ("accuracy", "converters", "amounts", "rule_lists", "sequence_errors"),
}
MODULES = {name: f"benchmarks.{kind}.{name}" for kind, names in SUITES.items() for name in names}


@click.command()
@click.argument("suites", type=click.Choice(list(MODULES)), nargs=-1)
@click.option("--publish", "to_docs", is_flag=True, help="Write the figures into docs/.")
@click.option("--full", is_flag=True, help="Run the whole grid of `shapes`, and not only its axes.")
def main(suites: tuple[str, ...], to_docs: bool, full: bool) -> None:
    """Measure scorewright beside its peers, in one run on equal threads.

    Without SUITES, `interfaces` is run: every method through every interface. With --publish,
    every timed suite is.
    """
    warnings.simplefilter("ignore")
    click.echo(f"{platform.platform()}, Python {platform.python_version()}, {THREADS} threads")
    for name in suites or (SUITES["speed"] if to_docs else ["interfaces"]):
        options = {"full": full} if name == "shapes" else {}
        for results in import_module(MODULES[name]).results(**options):
            printed, kept = tee(results.lines)
            for line in results._replace(lines=printed).markdown():
                click.echo(line)
            if to_docs and name in (*PAGES, *SUITES["speed"]):
                publish(name, results._replace(lines=kept))


if __name__ == "__main__":
    main()
