"""Puts results in the manual: a short table whole, a long one as a CSV, a chart and a summary."""

import re
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.results import Results, duration, times

DOCS = Path(__file__).resolve().parents[1] / "docs"

_OURS, _PEERS = "#0b62a4", "#8a8a8a"
_PEER_MODELS = ("scikit-learn", "optbinning", "EBM", "LightGBM")


def publish(suite: str, results: Results, docs: Path = DOCS) -> None:
    """Rewrite the table between the marks that bear its title, and a suite's own figures."""
    rows = pd.DataFrame(results.lines, columns=results.header)
    if suite not in PAGES:
        figures = rows.drop(columns="goal", errors="ignore").replace(", missed$", "", regex=True)
        table = Results(results.title, list(figures), figures.itertuples(index=False))
        _rewrite(docs / "benchmarks.md", table)
        return
    rows.to_csv(docs / "figures" / f"{suite}.csv", index=False)
    draw, summarise = PAGES[suite]
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": suite}):
        draw(rows).savefig(docs / "figures" / f"{suite}.svg", metadata={"Date": None})
    _rewrite(docs / f"{suite}.md", summarise(rows)._replace(title="results"))


def _rewrite(page: Path, table: Results) -> None:
    _, *lines = table.markdown()
    marked = re.compile(rf"(?<=<!-- {re.escape(table.title)} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    text, written = page.read_text(encoding="utf-8"), "\n".join(["", *lines, "", ""])
    page.write_text(marked.sub(lambda _: written, text, count=1), encoding="utf-8")


def _speed_chart(rows: pd.DataFrame) -> Figure:
    rows = rows.dropna(subset="ratio")
    size = rows["rows"].map(lambda n: {1: "1 row", 1_000: "1,000 rows"}.get(n, "large batch"))
    rows = rows.assign(job=rows["job"] + ", " + size)
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    methods = rows.groupby("method", sort=False)
    panels = figure.subplots(1, len(methods), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (method, own) in zip(panels, methods, strict=True):
        for shape, part in own.groupby("table", sort=False):
            marker = "o" if shape.startswith("Narrow") else "x"
            colour = _OURS if shape.endswith("numbers") else "#d9730d"
            axes.plot(part["ratio"], part["job"], marker, color=colour, label=shape, alpha=0.8)
        axes.axvline(1, color=_PEERS)
        axes.set(title=method, xscale="log")
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.grid(axis="y", alpha=0.3)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("The fastest peer's time over ours. Right of the line, scorewright is faster.")
    return figure


def _speed_table(rows: pd.DataFrame) -> Results:
    rows = rows[(rows["method"] == "apm") & (rows["table"] == rows["table"].iloc[0])]
    lines = (
        (row.job, f"{row.rows:,}", duration(row.seconds))
        + ((row.peer, times(row.ratio)) if pd.notna(row.ratio) else ("", ""))
        for row in rows.groupby("job", sort=False).tail(1).itertuples()
    )
    return Results("", ("job", "rows", "our time", "fastest peer", "its time over ours"), lines)


def _accuracy_chart(rows: pd.DataFrame) -> Figure:
    rows = rows[rows["task"] == "binary"]
    behind = rows.groupby("data")["auc"].transform("max") - rows["auc"]
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for model, own in behind.groupby(rows["model"], sort=False):
        colour = _PEERS if model in _PEER_MODELS else _OURS
        axes.plot(own, [model] * len(own), "o", color=colour, alpha=0.45)
        axes.plot(own.mean(), model, "k|", markersize=16)
    axes.invert_yaxis()
    axes.set_xscale("symlog", linthresh=0.01)
    axes.set_xticks(ticks := [0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2], map(str, ticks))
    axes.set_xlim(left=-0.001)
    axes.set_xlabel("AUC below the best model's on each data set. A bar marks the mean.")
    return figure


def _accuracy_table(rows: pd.DataFrame) -> Results:
    by_model = rows[rows["task"] == "binary"].groupby("model", sort=False)
    means = by_model[["auc", "log_loss", "kilobytes"]].mean().itertuples()
    lines = ((model, f"{auc:.3f}", f"{loss:.3f}", f"{kb:,.0f}") for model, auc, loss, kb in means)
    return Results("", ("model", "AUC", "log loss", "kB"), lines)


PAGES = {
    "interfaces": (_speed_chart, _speed_table),
    "accuracy": (_accuracy_chart, _accuracy_table),
}
