"""Listen, on loopback unless asked otherwise."""

import ipaddress
import os
import socket
import webbrowser
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mnist_lit.api.predict import load
from mnist_lit.core.errors import UserError, needing_extra, require
from mnist_lit.core.text import note

DEFAULT_PORT = 8000


def serve(
    *runs: str | os.PathLike[str],
    port: int = DEFAULT_PORT,
    host: str = "127.0.0.1",
    allow_hosts: Sequence[str] = (),
    model: type | str | None = None,
    opens_browser: bool = False,
) -> None:
    """Serve the pad until the process is stopped. Port 0 is any free one.

    `host` is the address to listen on. `allow_hosts` are further names that requests may use.
    """
    with needing_extra("serve"):
        import python_multipart  # noqa: F401  Starlette needs it for uploads.
        import uvicorn

        from mnist_lit.web.app import make_app

    require(0 <= port < 2**16, f"--port must be from 0 to 65535, not {port}.")
    allow_hosts = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
    require(bool(host), "--host needs an address, such as 0.0.0.0.")
    require(not any("*" in name for name in allow_hosts), "--allow-host takes no wildcard.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(number) if (number := error.errno or 0) > 0 else "Unknown host"
        raise UserError(
            f"cannot listen on port {port} of {host}: {cause}. Choose another --port or --host."
        ) from error
    address = ipaddress.ip_address(listener.getsockname()[0])
    if not address.is_loopback:
        note("Anyone who can reach this address can use the model. There is no login.")
    shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
    with listener:
        # asyncio sets this only on sockets that it makes. Without it, each answer waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        predictor = load(*runs, model=model)
        # The first answer is slow.
        predictor.predict(Image.fromarray(np.eye(64, dtype=np.uint8) * 255))
        name = ", ".join(Path(run).absolute().name for run in runs)
        own = f"{shown}:{listener.getsockname()[1]}"
        app, url = make_app(predictor, name, [*allow_hosts, own]), f"http://{own}/"
        print(f"The pad is at {url}", flush=True)
        if opens_browser:
            webbrowser.open(url)
        options = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        uvicorn.Server(options).run([listener])
