"""The routes. A picture goes through the same code as in `predict`."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect

from mnist_lit.core.cores import usable_cores
from mnist_lit.core.limits import MAX_UPLOAD_BYTES
from mnist_lit.inference.predictor import Predictor
from mnist_lit.pictures import decoding
from mnist_lit.pictures.thumbnails import data_url
from mnist_lit.web.guard import Guard

_FILES = {"/": "pad.html", "/pad.css": "pad.css", "/pad.js": "pad.js"}
_LIKELIEST, _CHARACTERS, _PREVIEW_SIDE = 5, 60, 480


def make_app(predictor: Predictor, name: str, hosts: Iterable[str]) -> Guard:
    app = FastAPI(openapi_url=None)
    # Few, so that large pictures wait their turn.
    workers = ThreadPoolExecutor(max(2, usable_cores()))

    async def file(request: Request) -> Response:
        return FileResponse(
            Path(__file__).with_name(_FILES[request.url.path]),
            headers={"Cache-Control": "no-cache"},
        )

    for route in _FILES:
        app.get(route)(file)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/model")
    async def model() -> dict[str, Any]:
        image_format = predictor.image_format
        draws = image_format.style.kind == "ink" and image_format.channels == 1
        about = {"name": name, "draws": draws, "class_names": predictor.class_names}
        return {**about, "most_bytes": MAX_UPLOAD_BYTES}

    @app.exception_handler(ClientDisconnect)
    async def hung_up(*_: object) -> Response:
        return Response(status_code=400)

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        async with request.form(max_files=1, max_fields=8) as form:
            if not isinstance(upload := form.get("file"), UploadFile):
                raise HTTPException(400, "send the picture as the multipart field `file`.")
            question = predictor, await upload.read(), "preview" in form
        return JSONResponse(await asyncio.wrap_future(workers.submit(_answer, *question)))

    return Guard(app, hosts)


def _answer(predictor: Predictor, picture: bytes, previews: bool) -> dict[str, Any]:
    prediction = predictor.predict(picture)
    if prediction.failures:
        raise HTTPException(415, prediction.failures[0])
    (label,), (note,) = prediction.labels, prediction.notes
    images = prediction.seen_with_channels[:_CHARACTERS]
    characters = [
        {
            "seen": data_url(image),
            "likeliest": [
                {"label": prediction.class_names[n], "probability": float(row[n])}
                for n in np.argsort(-row, kind="stable")[:_LIKELIEST]
            ],
        }
        for image, (_, row) in zip(images, prediction.seen_as, strict=False)
        if not note
    ]
    confidence = None if note else float(prediction.confidences[0])
    answer = {"label": label, "confidence": confidence, "note": note, "characters": characters}
    if previews:
        answer["preview"] = data_url(decoding.read_grey(picture)[None], _PREVIEW_SIDE)
    return {**answer, "unfamiliar": prediction.unfamiliar[0]}
