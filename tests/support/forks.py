"""Processes that start quickly: each is forked from one that has already loaded the product.

Settings are read afresh, from the environment that the process is given.
"""

import multiprocessing
import os
import sys
from functools import partial
from itertools import pairwise
from multiprocessing import reduction
from multiprocessing.forkserver import _forkserver
from types import SimpleNamespace
from unittest.mock import patch

from uvicorn import _subprocess

from oktivo import cli
from oktivo.core import ids
from tests.support import fork_settings
from tests.support.speed import collect_garbage_rarely, hash_passwords_cheaply

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preloads"])
_CONTACT = ("_address", "_authkey")


def share_fork_server():
    """Starts it, and gives what other processes need to use it too."""
    with patch.dict(os.environ, PRELOAD_CHATS="1"):
        _forkserver.ensure_running()
    return _find_contact()


def _find_contact():
    return {name: value for name, value in vars(_forkserver).items() if name.endswith(_CONTACT)}


def join_fork_server(contact):
    """multiprocessing has no public way to use another process's, which that one keeps alive."""
    alive = os.open(os.devnull, os.O_WRONLY)
    vars(_forkserver).update(contact, _forkserver_alive_fd=alive, ensure_running=lambda: None)


def start_command(arguments, env, stdout, stderr, prepare=None):
    """`oktivo` with these arguments, adding its output to the files at these paths.

    The new process calls `prepare` first.
    """
    for path in (stdout, stderr):
        path.touch()
    process = FORKS.Process(target=_run_command, args=[arguments, env, stdout, stderr, prepare])
    process.start()
    return process


def fork_workers():
    """A `prepare` for `serve --workers`. They inherit nothing from it, as when it spawns them."""
    return partial(_fork_workers, _find_contact())


def _fork_workers(contact):
    def make_worker(target, kwargs):
        streams = [reduction.DupFd(stream.fileno()) for stream in (sys.stdout, sys.stderr)]
        return FORKS.Process(target=_run_worker, args=[dict(os.environ), streams, target, kwargs])

    join_fork_server(contact)
    _subprocess.spawn = SimpleNamespace(Process=make_worker)


def _run_worker(env, streams, target, kwargs):
    for stream, shared in zip((sys.stdout, sys.stderr), streams, strict=True):
        os.dup2(shared.detach(), stream.fileno())
    adopt(env)
    fork_settings.renew()
    target(**kwargs)


def finish(process, seconds=120):
    """Its exit code."""
    process.join(seconds)
    if process.is_alive():
        process.kill()
        raise TimeoutError("The command didn't end")
    return process.exitcode


def adopt(env):
    os.environ.clear()
    os.environ.update(env)
    # Sample tools name public hosts, which must never be reached.
    os.environ.setdefault("OKTIVO_WARM_UP", "loopback")
    hash_passwords_cheaply()
    collect_garbage_rarely()
    ids._random.seed()


def _run_command(arguments, env, stdout, stderr, prepare):
    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), stream.fileno())
        stream.reconfigure(line_buffering=True)
    # multiprocessing leaves one that uvicorn can't pass on to its workers.
    sys.stdin = None
    adopt(env)
    if arguments[0] in cli._CLIENT_COMMANDS:
        fork_settings.forget()
    else:
        named = dict(pairwise(arguments)).get("--settings", "oktivo.settings")
        os.environ["DJANGO_SETTINGS_MODULE"] = named
        fork_settings.renew()
    if prepare:
        prepare()
    sys.argv = ["oktivo", *arguments]
    cli.main()
