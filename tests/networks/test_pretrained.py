import os
import socket
import subprocess
import sys
import threading

import pytest

from conn_mask_rcnn.checkpoints.header import read_header
from conn_mask_rcnn.checkpoints.zoo import find_weights
from conn_mask_rcnn.networks.pretrained import pretrained_file
from conn_mask_rcnn.ownership import digest_of


def test_the_zoos_backbone_is_that_of_its_pinned_revision():
    header = read_header(find_weights("objects"))
    path = pretrained_file(header.cfg().MODEL.ENCODER, trusted=False)
    assert path.parent.name == "4610ca143709d58a633b6397a74412c2c3842454"
    assert digest_of(path) == header.encoder_fingerprint


def test_a_proxys_refusal_is_an_error_without_a_traceback(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:

        def refuse():
            with pytest.raises(OSError):
                while True:
                    with proxy.accept()[0] as client:
                        client.recv(4096)
                        client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

        threading.Thread(target=refuse, daemon=True).start()
        environment = {
            "HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "PATH": os.environ["PATH"],
        }
        command = [sys.executable, "-m", "conn_mask_rcnn", "export", "-o", tmp_path / "a.onnx"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot download" in result.stderr
    assert "Traceback" not in result.stderr
