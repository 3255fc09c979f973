"""Running `connnet` in a process that can be killed, or that finds the disk full."""

import multiprocessing
import os
import resource
import signal
import sys

from conn_mask_rcnn.cli import main

# A server imports the libraries once, and each child is a fork of it.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["conn_mask_rcnn.training.run"])


def start(command, *, killed_at=None, file_size_limit=None, errors=None):
    """`killed_at` is a file name and n: SIGKILL comes halfway through its n-th write."""
    arguments = command, dict(os.environ), killed_at, file_size_limit, errors
    process = _CONTEXT.Process(target=_run, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


def _run(command, environment, killed_at, file_size_limit, errors):
    os.environ.update(environment)
    if errors:
        os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
    if file_size_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size_limit, file_size_limit))
    if killed_at:
        sys.addaudithook(_killer(*killed_at))
    sys.exit(main(command))


def _killer(name, count):
    writes = []

    def on_event(event, arguments):
        if event == "os.rename" and str(arguments[1]).endswith(name):
            writes.append(arguments[0])
            if len(writes) == count:
                os.truncate(arguments[0], os.stat(arguments[0]).st_size // 2)  # noqa: PTH116
                os.kill(os.getpid(), signal.SIGKILL)

    return on_event
