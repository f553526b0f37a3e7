"""A real server on loopback, and its page in a real browser."""

import base64
import http.client
import io
import json
import re
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import mnist_lit
from mnist_lit.core.limits import MAX_UPLOAD_BYTES
from tests.digits import coloured, digits, small_digits
from tests.pictures.test_pictures import page as page_of
from tests.training_runs import start

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
SEVEN = [(0.3, 0.2), (0.5, 0.2), (0.65, 0.2), (0.55, 0.5), (0.45, 0.8)]


@contextmanager
def serving(model, port=0, *flags):
    process = start("serve", model, f"--port={port}", *flags)
    try:
        yield int(process.stdout.readline().rstrip("/\n").rpartition(":")[2])
    finally:
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]


@pytest.fixture(scope="module")
def exported(default_run, tmp_path_factory):
    mnist_lit.export(default_run, file := tmp_path_factory.mktemp("web") / "m.onnx")
    return file


@pytest.fixture(scope="module")
def port(exported):
    with serving(exported) as port:
        yield port


def png(image):
    Image.fromarray(image).resize((150, 150)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def post(port, content, field="file", **headers):
    body = (
        f'--edge\r\nContent-Disposition: form-data; name="{field}"; filename="p"\r\n\r\n'.encode()
    )
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    headers["Content-Type"] = "multipart/form-data; boundary=edge"
    client.request("POST", "/predict", body + content + b"\r\n--edge--\r\n", headers)
    return (response := client.getresponse()).status, json.load(response)


def test_twenty_clients_at_once_get_the_answers_of_predict(port, default_run):
    pictures = [png(255 - image) for image in digits("test", 20)[0]]
    with ThreadPoolExecutor(20) as pool:
        answers = [answer for _, answer in pool.map(lambda picture: post(port, picture), pictures)]
    expected = mnist_lit.load(default_run).predict(pictures)
    assert [answer["label"] for answer in answers] == expected.labels
    np.testing.assert_allclose(
        [answer["confidence"] for answer in answers], expected.confidences, atol=1e-4
    )


def test_bad_requests_get_their_cause(port):
    picture = png(np.zeros((9, 9), np.uint8))
    assert post(port, picture) == (
        200,
        {"label": None, "confidence": None, "note": "blank", "characters": [], "unfamiliar": None},
    )
    for (status, answer), expected, cause in (
        (post(port, b"no picture"), 415, "no PNG"),
        (post(port, picture, field="other"), 400, "`file`"),
        (post(port, picture, **{"Content-Length": MAX_UPLOAD_BYTES + 1}), 413, "32 MiB"),
        (post(port, picture, Host="example.org"), 403, "localhost"),
        (post(port, picture, Origin="http://127.0.0.1:1"), 403, "other sites"),
    ):
        assert (status, cause in answer["detail"]) == (expected, True)


def test_a_client_that_hangs_up_leaves_no_traceback(exported):
    with serving(exported) as port:
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(
                b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n"
                b"Content-Type: multipart/form-data; boundary=edge\r\n\r\n--edge\r\n"
            )
        assert post(port, png(digits("test", 1)[0][0]))[1]["label"] == "7"


def test_behind_a_proxy_only_the_allowed_name_is_answered(exported):
    picture = png(digits("test", 1)[0][0])
    with serving(
        exported, 0, "--host=localhost", "--allow-host=Digits.test", "--allow-host=own.test:8443"
    ) as port:
        for headers, status in (
            ({"Host": "digits.test", "Origin": "https://digits.test"}, 200),
            ({"Origin": "https://digits.test"}, 200),
            ({"Host": "digits.test", "Origin": "http://digits.test:3000"}, 403),
            ({"Host": "own.test:8443", "Origin": "https://own.test:8443"}, 200),
            ({"Host": "other.test"}, 403),
            ({"Host": "digits.test", "Origin": "https://digits.test.other.test"}, 403),
            ({"Origin": "http://localhost:1"}, 403),
        ):
            assert post(port, picture, **headers)[0] == status
        client = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        client.request("GET", "/health", headers={"Host": "other.test"})
        assert json.load(client.getresponse()) == {"status": "ok"}


def test_a_port_in_use_gets_one_line(refused, port, exported):
    assert "in use" in refused("serve", exported, f"--port={port}")


@contextmanager
def opened(port, **options):
    with sync_playwright() as playwright:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page(**options)
        errors = []
        page.on("pageerror", errors.append)
        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#model")).to_contain_text("classes")
        yield page
        assert not errors


def on_pad(page, points):
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in points]


def draw(page, points):
    first, *rest = on_pad(page, points)
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=4)
    page.mouse.up()


@needs_chromium
def test_the_pad_answers_undoes_and_takes_pictures(port):
    with opened(port) as page:
        label = page.locator("#label")
        draw(page, SEVEN)
        expect(label).to_have_text("7")
        expect(page.locator("#bars li")).to_have_count(5)
        draw(page, [(0.82, 0.2), (0.8, 0.8)])
        expect(label).to_have_text("71")
        expect(page.locator("#seen img")).to_have_count(2)
        page.click("#clear")
        expect(label).to_have_text("")
        page.click("#undo")
        page.click("#undo")
        expect(label).to_have_text("7")
        pixels, labels = digits("test", 5)
        page.set_input_files(
            "#file", {"name": "p.png", "mimeType": "image/png", "buffer": png(pixels[1])}
        )
        expect(label).to_have_text("2")
        for event, row in (
            ("DragEvent('drop', {dataTransfer: data})", 3),
            ("ClipboardEvent('paste', {clipboardData: data})", 4),
        ):
            content = "Uint8Array.from(atob(text), c => c.charCodeAt(0))"
            script = f"data.items.add(new File([{content}], 'p.png'))"
            page.evaluate(
                "text => "
                f"{{ const data = new DataTransfer(); {script}; dispatchEvent(new {event}); }}",
                base64.b64encode(png(pixels[row])).decode(),
            )
            expect(label).to_have_text(str(labels[row]))


def written(symbol, x, y, height=0.3):
    """Strokes on the pad, with the top left corner at x and y."""
    strokes = {
        "1": ["50 59"],
        "2": ["12 21 40 61 63 45 19 49 89"],
        "3": ["11 40 61 62 44 34 55 76 68 49 18"],
        "4": ["40 23 06 46 86", "63 69"],
        "5": ["80 20 14 43 65 76 68 49 18"],
        "6": ["60 41 23 16 28 49 68 76 55 35 17"],
        "-": ["15 75"],
        ".": ["49 49"],
    }[symbol]
    size = np.array([0.55, 1]) * height / 9
    return [[(x, y) + size * divmod(int(n), 10) for n in stroke.split()] for stroke in strokes]


@needs_chromium
@pytest.mark.xdist_group("handwriting")
def test_the_pad_reads_numbers(handwriting_onnx):
    drawings = {
        "123\n456": [(s, 0.2 + n % 3 * 0.2, 0.1 + n // 3 * 0.45) for n, s in enumerate("123456")],
        "2\n3": [("2", 0.4, 0.1), ("3", 0.4, 0.5)],
        "33": [("3", 0.3, 0.3), ("3", 0.39, 0.3)],
        "-3.5": [("-", 0.1, 0.3), ("3", 0.28, 0.3), (".", 0.39, 0.3), ("5", 0.52, 0.3)],
        "124": [("1", -0.085, 0.3), ("2", 0.2, 0.3), ("4", 0.45, 0.3)],
    }
    with serving(handwriting_onnx) as port, opened(port) as page:
        for text, symbols in drawings.items():
            for stroke in (stroke for symbol in symbols for stroke in written(*symbol)):
                draw(page, stroke)
            expect(page.locator("#label")).to_have_js_property("textContent", text)
            page.click("#clear")


@needs_chromium
def test_a_suspended_server_leaves_no_old_answer_and_does_not_move_the_pad(port):
    with opened(port) as page:
        label, box = page.locator("#label"), page.locator("#pad").bounding_box()
        draw(page, SEVEN)
        expect(label).to_have_text("7")
        page.route("**/predict", lambda _: None)  # It is never answered.
        draw(page, [(0.82, 0.2), (0.8, 0.8)])
        expect(page.locator("#waiting")).to_be_visible()
        expect(label).to_be_hidden()
        page.click("#clear")
        assert (label.text_content(), page.locator("#waiting").is_visible()) == ("", False)
        page.route("**/model", lambda _: None)
        draw(page, SEVEN)
        expect(page.locator("#trouble")).to_contain_text("does not answer", timeout=20_000)
        assert page.locator("#pad").bounding_box() == box


@needs_chromium
def test_the_pad_fits_small_screens_and_shows_a_tiff(port):
    number, text = page_of([list(range(10))], gap=8)
    number.save("number.tif")
    for width, height in ((320, 640), (740, 360), (568, 320)):
        with opened(port, viewport={"width": width, "height": height}) as page:
            blank = page.evaluate(pixels := "pad.toDataURL()")
            page.set_input_files("#file", "number.tif")
            expect(page.locator("#label")).to_have_text(re.compile(rf"^\d{{{len(text)}}}$"))
            assert page.evaluate(pixels) != blank
            box = page.locator("#label").bounding_box()
            assert box["height"] < 50
            assert box["y"] + box["height"] < height
            assert page.locator("#tools").bounding_box()["height"] < 50
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            page.evaluate("take({size: 1, arrayBuffer: () => Promise.reject()})")
            expect(page.locator("#trouble")).to_contain_text("moved or deleted")


@needs_chromium
def test_the_pad_works_by_touch_on_a_phone_and_outlasts_its_server(exported):
    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
    server = serving(exported)
    with opened(port := server.__enter__(), **phone) as page:
        server.__exit__(None, None, None)
        touch = page.context.new_cdp_session(page)
        expect(page.locator("#trouble")).to_contain_text("server is gone")
        for n, (x, y) in enumerate(on_pad(page, SEVEN)):
            touch.send(
                "Input.dispatchTouchEvent",
                {"type": "touchMove" if n else "touchStart", "touchPoints": [{"x": x, "y": y}]},
            )
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        with serving(exported, port):
            expect(page.locator("#label")).to_have_text("7", timeout=20_000)
            expect(page.locator("#trouble")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


@needs_chromium
def test_a_model_that_is_not_of_ink_gets_no_pad_and_its_names_stay_text(without_pages):
    pixels, labels = small_digits("train", 300)
    names = np.array([f"<img src=x onerror=alert({n})>" for n in range(10)])
    run = mnist_lit.fit((coloured(pixels * 15), names[labels]), preset="mnist-quick")
    with serving(run.folder) as port, opened(port) as page:
        expect(page.locator("#hint")).to_have_text("Drop, paste or choose a picture")
        picture = png(coloured(pixels * 15)[0].transpose(1, 2, 0))
        page.set_input_files("#file", {"name": "p.png", "mimeType": "image/png", "buffer": picture})
        expect(page.locator("#label")).to_have_text(run.predict(picture).labels[0])
        assert page.locator("img").count() == 1
