"""The page in a real browser."""

import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.serve.painted import BLUE, GROUND, RED, SIZE, YELLOW, opaque_at, photo

DROP = """([bytes, name]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
HAS_CORNER_COLOUR = """(colour) => {
    const context = new OffscreenCanvas(1, 1).getContext("2d");
    context.drawImage(document.getElementById("result"), 0, 0);
    return context.getImageData(0, 0, 1, 1).data.join() === colour.join();
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(client, browser):
    """The test fails if the page asks another host, or breaks its own content policy."""
    urls, complaints = [], []
    with browser.new_page() as page:
        page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(str(client.base_url))
        yield page
    assert all(url.startswith((str(client.base_url), "data:")) for url in urls)
    assert not [text for text in complaints if "Content Security Policy" in text]


def click(page, place):
    """Beside the middle of an object, where its number does not lie."""
    canvas = page.locator("#photo")
    expect(canvas).to_be_visible()
    scale = canvas.bounding_box()["width"] / SIZE[0]
    canvas.click(position={"x": (place[0] + 80) * scale, "y": (place[1] + 80) * scale})


def download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    return started.value.suggested_filename, started.value.path().read_bytes()


@pytest.mark.parametrize("width", [1280, 360])
def test_a_person_drops_a_photo_clicks_and_downloads(page, predictor, width):
    page.set_viewport_size({"width": width, "height": 740})
    status = page.get_by_role("status")
    page.evaluate(DROP, [list(photo()), "squares.png"])
    expect(status).to_contain_text("2 of 2 kept")
    click(page, BLUE)
    expect(status).to_contain_text("1 of 2 kept")
    click(page, YELLOW)
    expect(status).to_contain_text("2 of 3 kept")
    assert predictor.passes == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    name, picture = download(page)
    assert name == "squares-cutout.png"
    assert Image.open(io.BytesIO(picture)).size == SIZE
    assert opaque_at(picture) == {RED, YELLOW}

    page.get_by_role("button", name="Keep object 2", pressed=False).press("Enter")
    page.get_by_label("Which colour").fill("#123456")
    page.wait_for_function(HAS_CORNER_COLOUR, arg=[18, 52, 86, 255])
    picture = Image.open(io.BytesIO(download(page)[1]))
    assert picture.getpixel(GROUND) == (18, 52, 86)
    assert picture.getpixel(BLUE) == (30, 30, 220)


def test_with_nothing_kept_there_is_nothing_to_download(page):
    page.set_input_files("#file", {"name": "a.heic", "mimeType": "", "buffer": photo("HEIF")})
    click(page, RED)
    click(page, BLUE)
    expect(page.get_by_role("button", name="Download")).to_be_disabled()
    expect(page.get_by_alt_text("The cut-out")).to_be_hidden()


def test_a_bad_file_gets_its_cause_and_the_next_one_works(page):
    page.evaluate(DROP, [list(b"some notes"), "<b>notes.txt"])
    expect(page.get_by_role("status")).to_contain_text("<b>notes.txt: not an image")
    page.evaluate(DROP, [list(photo()), "squares.png"])
    expect(page.get_by_alt_text("The cut-out")).to_be_visible()
