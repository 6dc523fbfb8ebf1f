"""Processes that start quickly: each is forked from one that has already imported the libraries.

Settings, models and apps are still loaded afresh, from the environment that the process is given.
"""

import multiprocessing
import os
import sys

from tests.support.speed import collect_garbage_rarely, hash_passwords_cheaply

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preloads"])


def start_command(arguments, env, stdout, stderr, prepare=None):
    """`oktivo` with these arguments, adding its output to the files at these paths.

    The new process calls `prepare` first.
    """
    for path in (stdout, stderr):
        path.touch()
    process = FORKS.Process(target=_run_command, args=[arguments, env, stdout, stderr, prepare])
    process.start()
    return process


def finish(process, seconds=120):
    """Its exit code."""
    process.join(seconds)
    if process.is_alive():
        process.kill()
        raise TimeoutError("The command didn't end")
    return process.exitcode


def adopt(env):
    from django.conf import settings

    assert not settings.configured, "A preloaded module has read the settings"
    os.environ.clear()
    os.environ.update(env)
    # Sample tools name public hosts, which must never be reached.
    os.environ.setdefault("OKTIVO_WARM_UP", "loopback")
    hash_passwords_cheaply()
    collect_garbage_rarely()


def _run_command(arguments, env, stdout, stderr, prepare):
    from oktivo.cli import main

    for stream, path in ((sys.stdout, stdout), (sys.stderr, stderr)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), stream.fileno())
        stream.reconfigure(line_buffering=True)
    # multiprocessing leaves one that uvicorn can't pass on to its workers.
    sys.stdin = None
    adopt(env)
    if prepare:
        os.environ["DJANGO_SETTINGS_MODULE"] = "oktivo.settings"
        prepare()
    sys.argv = ["oktivo", *arguments]
    main()
