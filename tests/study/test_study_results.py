"""The statistics, and the three forms that they are written in."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from egodepth.evaluation.metrics import METRICS
from egodepth.report import study_text
from egodepth.report.study_results import Heading, Results, Trial
from egodepth.report.study_tables import column

STORED = Path(__file__).parent / "version-1"
HOSTILE = '=1+1;@A1 | <img src=x onerror="alert(1)"> [a](b) *c* `d` $e$ &amp;'
FIRST, BETTER = [0.200, 0.230, 0.215], [0.190, 0.221, 0.203]


def results(rows, draws=None):
    """`rows` gives each one's AbsRel by seed and then draw. None is a collapse."""
    draws = draws or {}
    trials = [
        Trial(
            row=name,
            seed=place // draws.get(name, 1),
            draw=place % draws.get(name, 1),
            folder="runs/x",
            collapse=None if value else HOSTILE,
            scores={"clean": dict.fromkeys(METRICS, value or 0.45)},
        )
        for name, values in rows.items()
        for place, value in enumerate(values)
    ]
    headings = [Heading(name=name, draws=draws.get(name, 1), paper={"clean": {"abs_rel": 0.129}}) for name in rows]
    facts = {"steps": 600, "clips": 613, "reference": "LiDAR", "frames": 30, "constant": 0.45}
    seeds = sorted({trial.seed for trial in trials})
    return Results(
        name=HOSTILE, description=HOSTILE, rows=headings, tests=["clean"], seeds=seeds, trials=trials, **facts
    )


def test_the_interval_is_the_paired_t():
    first, better, noisy = column(results({"a": FIRST, "b": BETTER, "c": FIRST[::-1]}), "clean")
    assert better.difference.interval == pytest.approx(tuple(stats.ttest_rel(BETTER, FIRST).confidence_interval()))
    assert (first.mean, first.spread, first.difference) == (pytest.approx(0.215), pytest.approx(0.015), None)
    assert (better.difference.verdict, noisy.difference.verdict) == ("lower", "no measurable difference")


def test_draws_are_averaged_and_only_whole_seeds_are_paired():
    study = results({"a": FIRST, "b": [0.1, 0.2, 0.3]}, draws={"b": 2})
    cell = column(study, "clean")[1]
    assert cell.values == {0: pytest.approx(0.15)} and cell.difference.mean == pytest.approx(-0.05)
    assert cell.spread is cell.difference.interval is None
    assert "one seed" in (text := study_text.markdown(study)) and "Unfinished: 6 of 9" in text
    assert "One seed, so no spread" in study_text.markdown(results({"a": [0.2], "b": [0.3]}))


def test_a_collapse_is_neither_averaged_in_nor_dropped():
    study = results({"a": FIRST, "b": [0.1, None, 0.1]})
    cell = column(study, "clean")[1]
    assert (cell.mean, cell.difference, cell.status) == (None, None, "collapsed in 1 of 3")
    assert "0.1000" not in (text := study_text.markdown(study)) and "collapsed in 1 of 3" in text
    line = list(csv.DictReader(study_text.summary_csv(study).splitlines()))[1]
    assert (line["collapsed"], line["mean"], line["low"]) == ("1", "", "")
    assert column(results({"a": [None, 0.2], "b": [0.1, 0.1]}), "clean")[1].difference is None


def test_names_are_text_in_csv_and_markdown():
    study = results({"a": FIRST, HOSTILE: BETTER, "-b": [None]})
    for text in (study_text.summary_csv(study), study_text.runs_csv(study)):
        for delimiter in ",;":
            cells = [cell for row in csv.reader(text.splitlines(), delimiter=delimiter) for cell in row]
            assert not [cell for cell in cells if cell.startswith(("=", "@", "+", "-b"))]
    assert float(list(csv.DictReader(study_text.summary_csv(study).splitlines()))[1]["difference"]) < 0
    tokens = MarkdownIt().enable("table").parse(study_text.markdown(study))
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text"} and [child.content for child in inline].count(HOSTILE) == 4


def test_the_stored_sample_is_reported_on(cli, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "study")
    assert cli("report", folder, "--json").json["written"] and not cli("report", folder, "--json").json["written"]
    tree = json.loads((folder / "study.json").read_text())
    assert f"{tree['trials'][0]['scores']['clean']['abs_rel']:.4f}" in (folder / "report.html").read_text()
    for change, message in (({"format_version": 2}, "Upgrade egodepth"), ({"rows": []}, "is damaged")):
        (folder / "study.json").write_text(json.dumps(tree | change))
        assert message in cli("report", folder, "--overwrite").err


@pytest.mark.parametrize(("first", "second", "scales"), [(None, None, 0), (None, 0.2, 1), (0.3, 0.2, 2)])
def test_the_page_draws_no_scale_without_figures(cli, tmp_path, first, second, scales):
    results({"a": [first], "b": [second]}).save(tmp_path / "study.json")
    assert cli("report", tmp_path).status == 0
    assert (tmp_path / "report.html").read_text().count('<svg aria-hidden="true">') == scales


def test_the_page_in_a_browser(cli, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on PATH.")
    rows = {"first": FIRST, HOSTILE: BETTER, "noisy": FIRST[::-1], "sank": [0.21, None, 0.22], "waiting": []}
    results(rows).save(tmp_path / "study.json")
    assert cli("report", tmp_path).status == 0
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=quiet) as browser,
    ):
        page, complaints = browser.new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert not complaints and page.locator("script, img, [onerror]").count() == 0
        assert HOSTILE in page.title() and page.locator(".forest > span").nth(2).text_content() == HOSTILE
        assert page.locator(".seed").count() == 11
        zero, better, noisy = (
            each.bounding_box() for each in (page.locator(".bar").first, *page.locator(".whisker").all())
        )
        assert better["x"] + better["width"] < zero["x"] and noisy["x"] < zero["x"] < noisy["x"] + noisy["width"]
