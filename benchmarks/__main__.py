"""Runs the benchmark suites and prints their tables as Markdown."""

import platform
import warnings
from importlib import import_module

import click

from benchmarks.timing import THREADS

SUITES = {
    "speed": (
        *("interfaces", "additive", "resampling", "cascade", "sequence"),
        *("limits", "scale", "spark"),
    ),
    "quality": ("accuracy", "rule_lists", "sequence_errors"),
}
MODULES = {name: f"benchmarks.{kind}.{name}" for kind, names in SUITES.items() for name in names}


@click.command()
@click.argument("suites", type=click.Choice(list(MODULES)), nargs=-1)
def main(suites: tuple[str, ...]) -> None:
    """Measure scorewright beside its peers, in one run on equal threads.

    Without SUITES, `interfaces` is run: every method through every interface.
    """
    warnings.simplefilter("ignore")
    click.echo(f"{platform.platform()}, Python {platform.python_version()}, {THREADS} threads")
    for name in suites or ["interfaces"]:
        for results in import_module(MODULES[name]).results():
            for line in results.markdown():
                click.echo(line)


if __name__ == "__main__":
    main()
