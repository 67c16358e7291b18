import io
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

from scorewright import NaiveBayesScore, Scorecard
from scorewright.report import evaluate
from scorewright.table import EXACT, Table
from tests.support import require, require_extra

NAMES = ("<script>alert(1)</script>", "$x$", "年齢")
CLASSES = np.array(["<b>$\\bad$", "良い"])


def sample(rows, names=NAMES):
    random = np.random.default_rng(0)
    events = random.integers(0, 2, rows)
    return {name: random.normal(size=rows) + events for name in names}, CLASSES[events]


@pytest.fixture(scope="module")
def evaluation():
    X, y = sample(1_000)
    return evaluate(
        Scorecard(NaiveBayesScore(), positive=CLASSES[1]).fit(X, y),
        *sample(600),
        name="<i>later</i>",
    )


def test_the_same_rows_give_the_same_bytes_whatever_the_users_style(evaluation):
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        styled = evaluation.to_html()
    assert styled == evaluation.to_html()


def test_users_text_stays_text_in_the_page_and_its_charts(evaluation):
    page = evaluation.to_html().decode()
    assert not any(markup in page for markup in ("<script", CLASSES[0], "<i>later"))
    ranking = ElementTree.fromstring(evaluation.charts["Ranking of the columns"].svg())
    assert {"$x$", "年齢", "<script>alert(1)</scrip…"} < set(ranking.itertext())


@pytest.mark.filterwarnings("ignore:Glyph")
def test_charts_are_matplotlib_figures_too_in_which_text_is_no_mathematics(evaluation):
    roc, column = evaluation.charts["ROC"].figure(), evaluation.column_charts["$x$"].figure()
    curve = evaluation.events[0].curve
    np.testing.assert_array_equal(roc.axes[0].lines[1].get_data(), (curve.others, curve.events))
    assert sum(bar.get_width() for bar in column.axes[0].patches) == pytest.approx(2)
    model = NaiveBayesScore(positive=CLASSES[0]).fit(*sample(300))
    evaluate(model, *sample(300)).charts["Scores by class"].figure().savefig(io.BytesIO())


def test_a_million_rows_give_a_small_page():
    model = NaiveBayesScore().fit(*sample(5_000))
    assert len(evaluate(model, *sample(1_000_000)).to_html()) < 500_000


def test_a_wide_model_gives_a_small_page_that_says_what_is_cut():
    X, y = sample(600, [f"{number} {'long name ' * 100}" for number in range(500)])
    page = evaluate(NaiveBayesScore().fit(X, y), X, y).to_html()
    assert len(page) < 3_000_000
    assert re.search(rb"[\d,]+ more line\(s\) are not shown", page)


def test_tables_escape_text_and_keep_every_digit_of_points():
    html = Table("<t>", ("<h>", ("p", EXACT)), (("<c>", 1 / 1024), ("", 0.7)), "<n>")._repr_html_()
    assert re.findall(r"&lt;(\w)&gt;", html) == list("thcn")
    assert re.findall(r">(0\.\d+)<", html) == ["0.0009765625", "0.7000000000"]


def test_the_page_needs_no_matplotlib():
    script = "import sys, scorewright.report; print(*sys.modules)"
    assert "matplotlib" not in subprocess.check_output([sys.executable, "-c", script], text=True)


@pytest.mark.slow
def test_a_browser_shows_the_page_offline_wide_and_narrow(evaluation, tmp_path):
    require(chromium := shutil.which("chromium"), "Chromium is not on the PATH")
    require_extra("playwright")
    from playwright.sync_api import sync_playwright

    evaluation.save(path := tmp_path / "report.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        complaints, requests = [], []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda complaint: complaints.append(complaint))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        for width in (1200, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            widths = [chart.bounding_box()["width"] for chart in page.locator("svg").all()]
            assert len(widths) == 9 + 1 + len(NAMES)
            assert min(widths) > 250
        text = page.inner_text("body")
        assert all(own in text for own in (*NAMES, *CLASSES, "<i>later</i>"))
        assert page.locator("script").count() == 0
        assert (complaints, requests) == ([], [path.as_uri()])
        page.set_content(evaluation._repr_html_())
        assert page.frame_locator("iframe").locator("svg").first.bounding_box()["width"] > 0
