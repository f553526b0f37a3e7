"""Listen on loopback."""

import os
import socket
import webbrowser
from pathlib import Path

import numpy as np
from PIL import Image

from mnist_lit.api.predict import load
from mnist_lit.core.errors import UserError, needing_extra, require

DEFAULT_PORT = 8000


def serve(
    *runs: str | os.PathLike[str],
    port: int = DEFAULT_PORT,
    model: type | str | None = None,
    opens_browser: bool = False,
) -> None:
    """Serve the pad until the process is stopped. Port 0 is any free one."""
    with needing_extra("serve"):
        import python_multipart  # noqa: F401  Starlette needs it for uploads.
        import uvicorn

        from mnist_lit.web.app import make_app

    require(0 <= port < 2**16, f"--port must be from 0 to 65535, not {port}.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserError(
            f"cannot listen on port {port}: {cause}. Choose another with --port."
        ) from error
    with listener:
        # asyncio sets this only on sockets that it makes. Without it, each answer waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        predictor = load(*runs, model=model)
        # The first answer is slow.
        predictor.predict(Image.fromarray(np.eye(64, dtype=np.uint8) * 255))
        app = make_app(predictor, ", ".join(Path(run).absolute().name for run in runs))
        print(
            f"The pad is at {(url := f'http://127.0.0.1:{listener.getsockname()[1]}/')}", flush=True
        )
        if opens_browser:
            webbrowser.open(url)
        options = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        uvicorn.Server(options).run([listener])
