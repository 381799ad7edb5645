import os
import shutil

import pytest

from egodepth.workflows.report import report

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on PATH.")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium, args=QUIET) as opened:
        yield opened


@pytest.fixture(scope="module", params=["one run", "two runs"])
def written(request, runs, street, hostile, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    if request.param == "one run":
        return report([runs[1]], output=folder / "page.html")["output"]
    video = folder / (hostile + os.fsdecode(b"\xff.mp4"))
    street.write_video(folder / "drive.mp4")
    return report(runs, (folder / "drive.mp4").rename(video), folder / "page.html")["output"]


def test_the_page_stands_alone_fits_and_keeps_names_as_text(browser, written, hostile):
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(written.as_uri())
    page.click("summary")

    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        images = page.eval_on_selector_all("img", "all => all.map(i => [i.naturalWidth, i.getBoundingClientRect()])")
        assert len(images) > 20
        assert all(natural > 0 and box["width"] > 150 and box["right"] <= width for natural, box in images)
    assert [url for url in requests if not url.startswith("data:")] == [written.as_uri()]
    assert not complaints
    assert page.locator("script, [onerror], img:not([src^='data:'])").count() == 0
    assert hostile in page.title() and hostile in page.locator(".plate .name").first.text_content()
    assert page.eval_on_selector_all("nav a", "all => all.every(link => document.querySelector(link.hash))")
    assert page.locator("h2").first.bounding_box()["y"] + page.evaluate("scrollY") < 500
    page.close()
