"""The web application: its routes, and the queue in front of the model."""

import asyncio
import socket
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from conn_mask_rcnn.errors import UserError
from conn_mask_rcnn.inference import Predictor
from conn_mask_rcnn.serve.answers import PICTURES, Answers, Upload
from conn_mask_rcnn.serve.limits import Limits
from conn_mask_rcnn.serve.sites import RESPONSE_HEADERS, OwnSiteOnly

_PAGE_FILES = {"/": "index.html", "/page.css": "page.css", "/page.js": "page.js"}


def create_server(
    predictor: Predictor, limits: Limits, host_names: Collection[str] = ()
) -> uvicorn.Server:
    """It serves when its `run` is given sockets. `host_names` are its own, beside localhost."""
    answers = Answers(predictor, limits)
    # With a second worker, one photo is decoded or encoded while the network has another.
    queue = _Queue(max(2, predictor.threads), limits)
    work: dict[str, Callable[[Upload], Response]] = {
        **{name: partial(answers.picture, name) for name in PICTURES},
        "instances": answers.instances,
        "preview": answers.preview,
    }
    routes = [
        *(Route(f"/{name}", partial(queue.answer, work[name]), methods=["POST"]) for name in work),
        *(Route(path, partial(_page_file, name)) for path, name in _PAGE_FILES.items()),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(OwnSiteOnly, host_names)])
    headers = list(RESPONSE_HEADERS.items())
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", headers=headers, ws="none"))


def listen(host: str, port: int) -> socket.socket:
    """Port 0 is any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error}") from error
    # Otherwise a small body waits some 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _page_file(name: str, request: Request) -> Response:
    return FileResponse(Path(__file__).with_name("page") / name)


class _Queue:
    """Takes uploads within the limits, and hands them to a few threads in their order."""

    def __init__(self, workers: int, limits: Limits) -> None:
        self._limits = limits
        self._places = asyncio.Semaphore(limits.requests)
        self._free_workers = asyncio.Semaphore(workers)
        self._pool = ThreadPoolExecutor(workers)

    async def answer(self, work: Callable[[Upload], Response], request: Request) -> Response:
        if self._places.locked():
            cause = f"the server is at its limit of {self._limits.requests} requests: try again"
            raise HTTPException(503, cause, {"Retry-After": "1"})
        try:
            async with self._places:
                upload = await self._receive(request)
                async with self._free_workers:
                    if await request.is_disconnected():
                        raise ClientDisconnect
                    return await asyncio.wrap_future(self._pool.submit(work, upload))
        except UserError as error:
            raise HTTPException(400, str(error)) from None
        except ClientDisconnect:
            return Response(status_code=400)  # nobody reads it

    async def _receive(self, request: Request) -> Upload:
        limits, body = self._limits, bytearray()
        try:
            async with asyncio.timeout(limits.upload_seconds):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > limits.megabytes * 1e6:
                        cause = f"the body is over the limit of {limits.megabytes:g} MB"
                        raise HTTPException(413, cause)
        except TimeoutError:
            cause = f"the body did not arrive within {limits.upload_seconds:g} seconds"
            raise HTTPException(408, cause, {"Connection": "close"}) from None
        media_type = request.headers.get("content-type", "").partition(";")[0]
        return Upload(bytes(body), media_type, request.query_params.multi_items())
