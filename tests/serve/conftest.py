import threading
from contextlib import ExitStack

import httpx2
import pytest

from conn_mask_rcnn.serve.app import create_server, listen
from conn_mask_rcnn.serve.limits import Limits
from tests.serve.painted import PaintedPredictor


@pytest.fixture
def predictor():
    return PaintedPredictor("instances", device="cpu")


@pytest.fixture
def serve(predictor):
    """Starts a real server on a free port of loopback, and gives a client of it."""
    with ExitStack() as stack:

        def start(host_names=(), **limits):
            server = create_server(predictor, Limits(**limits), host_names)
            listener = stack.enter_context(listen("127.0.0.1", 0))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
            thread.start()
            stack.callback(thread.join, 30)
            stack.callback(setattr, server, "should_exit", True)
            return stack.enter_context(httpx2.Client(base_url=url, timeout=60, trust_env=False))

        yield start


@pytest.fixture
def client(serve):
    return serve()
