"""Runs each call in a new process, forked from one that has only done a side's imports.

So stock has never met the extension, no program depends on an earlier one, and a crash or a hang
fails one call.
"""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from multiprocessing import reduction
from multiprocessing.connection import Connection

import torch

SECONDS_A_CALL = 30
_MEMORY = 8 << 30


class Died(Exception):
    """Its argument is `crash` or `hang`."""


def _warm_up(side):
    """Also imports what each program would otherwise import anew."""
    os.environ.update(PJRT_DEVICE="CPU", JAX_PLATFORMS="cpu")
    os.environ["XLA_FLAGS"] = f"--xla_backend_optimization_level=0 {os.getenv('XLA_FLAGS', '')}"
    torch.set_num_threads(1)
    # Dynamo loads much at its first use. Autograd must wait, since it counts the devices once.
    torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))
    prelude = importlib.import_module(f"{__package__}.prelude.{side}")
    if side != "cpu":
        importlib.import_module("torch_xla._dynamo.dynamo_bridge")
        importlib.import_module("torch_xla.distributed.parallel_loader")
    if side == "ours":
        tools = importlib.import_module("torch_xla_status._debug")
        for module in pkgutil.walk_packages(tools.__path__, f"{tools.__name__}."):
            importlib.import_module(module.name)
    assert ("torch_xla" in sys.modules) == (side != "cpu")
    assert ("torch_xla_status" in sys.modules) == (side == "ours")
    gc.freeze()  # A collection would touch every page, and so copy it.
    return prelude


def _answer(connection, prelude):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    torch.set_num_threads(1)  # It rebuilds the pool, over which autograd's threads would race.
    seconds, function, args = connection.recv()
    signal.alarm(seconds)  # With no handler, it ends a process that hangs in C++ too.
    try:
        connection.send((function(prelude, *args), None))
    except Exception:
        connection.send((None, traceback.format_exc()))


def _serve(side, requests, clients_end):
    clients_end.close()
    warnings.simplefilter("ignore")
    prelude = _warm_up(side)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No one waits for the children.
    requests.send("ready")
    while True:
        try:
            connection = Connection(reduction.recv_handle(requests))
        except (EOFError, ConnectionResetError):
            return
        if os.fork() == 0:
            try:
                _answer(connection, prelude)
            finally:
                os._exit(0)
        connection.close()


class Side:
    """`cpu`, `stock` or `ours`. Make it before any thread, and before importing torch_xla."""

    def __init__(self, name):
        self._requests, theirs = multiprocessing.Pipe()
        self._lock, self._is_ready = threading.Lock(), False
        self._server = multiprocessing.get_context("fork").Process(
            target=_serve, args=(name, theirs, self._requests), daemon=True
        )
        self._server.start()
        theirs.close()

    def call(self, function, *args, seconds=SECONDS_A_CALL):
        """Returns `function(prelude, *args)`. Threads may call this at once."""
        ours, theirs = multiprocessing.Pipe()
        with self._lock, theirs:
            self._is_ready = self._is_ready or self._requests.recv()
            reduction.send_handle(self._requests, theirs.fileno(), self._server.pid)
        start = time.monotonic()
        with ours:
            ours.send((seconds, function, args))
            try:
                result, error = ours.recv()
            except EOFError:
                raise Died("hang" if time.monotonic() - start >= seconds else "crash") from None
        if error:
            raise RuntimeError(f"{function.__name__} failed in its process:\n{error}")
        return result
