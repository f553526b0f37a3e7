"""Time `predict` on pictures from Python and over HTTP, and write the pictures for it."""

import http.client
import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from PIL import Image

import mnist_lit
from benchmarks.bench import time_each
from tests.digits import digits
from tests.photos import write_photos


def write():
    for name, count in (("a drawing", 1), ("1,000 drawings", 1000)):
        Path(name).mkdir()
        for n, image in enumerate(digits("test", count)[0]):  # At the size of the pad.
            page = Image.new("RGB", (480, 360), "white")
            page.paste(Image.fromarray(255 - image).resize((280, 280)), (90, 40))
            page.save(f"{name}/{n}.png")
    Path("12 megapixels").mkdir()
    write_photos(Path("12 megapixels"), "12-megapixel", 1)


def record(work, repeats):
    seconds = time_each(work, repeats)
    Path("seconds.json").write_text(json.dumps([median(seconds)]))


def from_python(model, folder):
    predictor, count = mnist_lit.load(model), len(list(Path(folder).iterdir()))
    record(lambda: predictor.predict(folder), 1 if count > 1 else 15)


def over_http(model, folder):
    """One picture after another, on one connection."""
    head = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="p"\r\n\r\n'
    bodies = [head + path.read_bytes() + b"\r\n--edge--\r\n" for path in Path(folder).iterdir()]
    command = [sys.executable, "-m", "mnist_lit", "serve", model, "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        client = http.client.HTTPConnection(server.stdout.readline().split("/")[2])

        def post_all():
            for body in bodies:
                client.request(
                    "POST", "/predict", body, {"Content-Type": "multipart/form-data; boundary=edge"}
                )
                assert "label" in json.load(client.getresponse())

        try:
            record(post_all, 1 if len(bodies) > 1 else 15)
        finally:
            server.terminate()


if __name__ == "__main__":
    {"write": write, "Python": from_python, "HTTP": over_http}[sys.argv[1]](*sys.argv[2:])
