import io
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import numpy as np
import pytest
from PIL import Image, ImageCms

from conn_mask_rcnn.cli import main
from conn_mask_rcnn.inference.maps import Maps
from conn_mask_rcnn.media.rle import decode_mask
from conn_mask_rcnn.serve.previews import MEDIA_TYPE
from tests.serve.painted import BLUE, GROUND, RED, SIZE, YELLOW, opaque_at, photo

AS_PREVIEW = {"Content-Type": MEDIA_TYPE}


def picture_of(response):
    assert response.status_code == 200, response.text
    picture = Image.open(io.BytesIO(response.content))
    assert response.headers["content-type"] == picture.get_format_mimetype()
    return picture


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_command_serves_the_files_that_predict_writes(trained, scenes, tmp_path):
    source, model = next((scenes / "images").iterdir()), ["--model", str(trained("instances"))]
    outputs = ["--output", str(tmp_path), "--save", "cutout", "mask", "--background", "blur"]
    assert main(["predict", str(source), *model, "--eager", *outputs]) == 0
    command = [sys.executable, "-m", "conn_mask_rcnn", "serve", "--port", "0", "--eager", *model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx2.Client(base_url=url, timeout=60, trust_env=False) as client:
                for kind, query in {"cutout": "background=blur", "mask": ""}.items():
                    served = client.post(f"/{kind}?{query}", content=source.read_bytes())
                    assert served.content == (tmp_path / kind / source.name).read_bytes()
        finally:
            server.terminate()


def test_a_port_that_is_taken_is_named(client, capsys):
    assert main(["serve", "--port", str(client.base_url.port)]) == 1
    assert f"port {client.base_url.port}" in capsys.readouterr().err


def test_the_mask_and_the_instances_agree(client):
    mask = np.asarray(picture_of(client.post("/mask", content=photo())))
    found = client.post("/instances", content=photo()).json()
    masks = [decode_mask(instance["segmentation"]) for instance in found["instances"]]
    assert (found["width"], found["height"]) == SIZE and 0 < found["confidence"] <= 1
    assert masks[0][RED[::-1]] and masks[1][BLUE[::-1]]
    assert np.array_equal(mask > 0, np.any(masks, 0))


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("", {RED, BLUE}),
        ("instance=2", {BLUE}),
        ("not-point=660,360", {RED}),
        ("point=300.5,360&point=1020,180", {RED, YELLOW}),
        ("box=500,200,820,520", {BLUE}),
    ],
)
def test_the_query_chooses(client, query, kept):
    assert opaque_at(client.post(f"/cutout?{query}", content=photo()).content) == kept


def test_the_query_styles(client):
    def cutout(query):
        return picture_of(client.post(f"/cutout?{query}", content=photo()))

    assert cutout("background=%23123456").getpixel(GROUND) == (0x12, 0x34, 0x56)
    assert cutout("format=jpg").getpixel(GROUND) == (255, 255, 255)
    assert cutout("crop&margin=0").size == pytest.approx((600, 240), abs=30)
    assert cutout("crop=True").size == cutout("crop").size != cutout("crop=false").size == SIZE
    assert cutout("canvas=300x200&format=webp").size == (300, 200)
    low, high = (client.post(f"/cutout?format=jpg&quality={q}", content=photo()) for q in (9, 99))
    assert len(low.content) < len(high.content)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF"])
def test_it_reads_the_common_formats(client, kind):
    assert picture_of(client.post("/mask", content=photo(kind, (200, 120)))).size == (200, 120)


@pytest.mark.parametrize(
    ("target", "body", "status", "cause"),
    [
        ("/cutout", b"", 400, "not an image"),
        ("/cutout", photo("JPEG")[:2000], 400, "truncated"),
        ("/cutout", photo("EPS", (20, 12)), 400, "format"),
        ("/cutout", photo(size=(2000, 1200)), 413, "2000 x 1200"),
        ("/cutout", bytes(200_000), 413, "0.1 MB"),
        ("/cutout?canvas=2000x2000", photo(), 413, "canvas"),
        ("/cutout?canvas=big", photo(), 400, "big"),
        ("/cutout?output=cut.png", photo(), 400, "output"),
        ("/cutout?help", photo(), 400, "help"),
        ("/cutout?margin=nan", photo(), 400, "margin"),
        ("/cutout?instance=7", photo(), 400, "instance 7"),
        ("/cutout?point=5000,1", photo(), 400, "5000"),
        ("/cutout?" + "point=1,1&" * 300, photo(), 400, "300 options"),
        ("/cutout?format=mp4", photo(), 400, "mp4"),
        ("/mask?format=jpg", photo(), 400, "jpg"),
        ("/mask?canvas=9x9", photo(), 400, "no canvas"),
        ("/cutout?crop=perhaps", photo(), 400, "perhaps"),
        ("/cutout?quality=50", photo(), 400, "no quality"),
        ("/instances?background=white", photo(), 400, "no background"),
        ("/instances?format=jpg", photo(), 400, "no format"),
        ("/preview?instance=1", photo(), 400, "no options"),
        ("/thumbnail", photo(), 400, "canvas"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else str(value)[:30],
)
def test_bad_input_gets_its_cause(serve, target, body, status, cause):
    response = serve(megabytes=0.1, megapixels=1).post(target, content=body)
    assert response.status_code == status and cause in response.text
    assert response.headers["content-type"].startswith("text/plain")


def test_a_form_is_told_from_a_photo(client):
    response = client.post("/cutout", files={"file": photo()})
    assert response.status_code == 415 and "form" in response.text


def test_it_opens_no_path_that_a_request_names(client, tmp_path):
    (path := tmp_path / "private.png").write_bytes(photo())
    as_background = client.post("/cutout", params={"background": str(path)}, content=photo())
    assert as_background.status_code == 400 and "no colour" in as_background.text
    assert client.post("/cutout", content=str(path)).status_code == 400
    assert client.get("/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "["}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "studio.example", "Origin": "https://studio.example"}, 200),
    ],
)
def test_it_answers_only_its_own_site(serve, headers, status):
    client = serve(["Studio.example"])
    assert client.post("/mask", content=photo(), headers=headers).status_code == status


def test_requests_over_the_limit_are_turned_away_until_there_is_room(serve, predictor):
    client = serve(requests=2)
    predictor.may_run.clear()
    with ThreadPoolExecutor(2) as pool:
        held = [pool.submit(client.post, "/mask", content=photo()) for _ in range(2)]
        wait_until(lambda: predictor.passes == 2)
        refused, page = client.post("/mask", content=photo()), client.get("/")
        predictor.may_run.set()
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert [page.status_code, *(future.result().status_code for future in held)] == [200] * 3
    assert client.post("/mask", content=photo()).status_code == 200


def test_an_upload_that_stalls_loses_its_place(serve):
    client = serve(requests=1, upload_seconds=1)
    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as stalled:
        stalled.sendall(b"POST /mask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    assert client.post("/mask", content=photo()).status_code == 200


def test_a_preview_answers_without_the_network(client, predictor):
    preview = client.post("/preview", content=photo()).json()

    def kept_by(x, y):
        answer = client.post(
            f"/cutout?point={x},{y}", content=preview["sealed"], headers=AS_PREVIEW
        )
        assert picture_of(answer).size == (700, 420)
        return opaque_at(answer.content)

    assert [kept_by(*point) for point in preview["points"]] == [{RED}, {BLUE}]
    assert kept_by(595, 105) == {YELLOW}
    assert predictor.passes == 1


def test_a_preview_has_the_photos_transparency_and_profile(client):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    source = photo(transparency=(30, 30, 220), icc_profile=profile)
    sealed = client.post("/preview", content=source).json()["sealed"]
    small = client.post("/cutout", content=sealed, headers=AS_PREVIEW)
    assert opaque_at(small.content) == {RED}
    assert picture_of(small).info["icc_profile"] == profile


def test_only_its_own_unchanged_previews_are_read(serve):
    client, other = serve(), serve()
    sealed = client.post("/preview", content=photo()).json()["sealed"]
    for receiver, body in ((other, sealed), (client, sealed[:-4]), (client, photo())):
        response = receiver.post("/cutout", content=body, headers=AS_PREVIEW)
        assert response.status_code == 400 and "send the photo again" in response.text


def test_a_model_without_instances_has_previews_and_no_choice(client, predictor):
    predictor.maps = Maps(predictor.maps.saliency)
    preview = client.post("/preview", content=photo()).json()
    assert not preview["can_choose"]
    answer = client.post("/cutout", content=preview["sealed"], headers=AS_PREVIEW)
    assert opaque_at(answer.content) == {RED, BLUE}
    assert client.post("/cutout?instance=1", content=photo()).status_code == 400
