"""An installation of a test's own: its data directory, and other settings at their defaults."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from django.core.files import locks

from tests.support.forks import FORKS, finish, start_command
from tests.support.servers import ROOT, shared_database_url, wait_for


def migrated_database():
    """An empty SQLite file to copy, since migrating takes most of a second."""
    install = Install(Path(os.environ["TEST_RUN_DIR"]))
    with (install.folder / "migrated.lock").open("w") as lock:
        locks.lock(lock, locks.LOCK_EX)
        if not install.data.exists():
            migrated = install.run("migrate", "--skip-checks")
            assert (migrated.returncode, migrated.stderr) == (0, "")
    return install.data / "oktivo.sqlite3"


@dataclass
class Serving:
    process: FORKS.Process
    path: Path

    @property
    def output(self):
        return self.path.read_text()

    @property
    def url(self):
        return self.read(r"Oktivo is ready at (\S+)\s")

    def read(self, pattern):
        """The pattern's group, once it has been printed."""

        def search():
            assert self.process.is_alive(), self.output
            return re.search(pattern, self.output, re.MULTILINE)

        return wait_for(search, seconds=120)[1]

    def stop(self, how=signal.SIGTERM):
        if self.process.is_alive():
            os.kill(self.process.pid, how)
        return finish(self.process)


class Install(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.data = folder, folder / "data"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OKTIVO_")}
        self.env = {**inherited, "OKTIVO_DATA_DIR": str(self.data), "PYTHONPATH": str(ROOT)}
        # Sample tools name public hosts, which must never be reached.
        self.env["OKTIVO_WARM_UP"] = "loopback"
        self._starts = count()

    def join_tests(self, **env):
        """Gives it the database, keys and settings of the tests' shared server, but for `env`."""
        self.env = {**os.environ, "OKTIVO_DATABASE_URL": shared_database_url(), **env}
        return self

    def copy_tables(self):
        """For a test that isn't about a first start, which spends most of a second on migrating."""
        self.data.mkdir(mode=0o700)
        shutil.copy(migrated_database(), self.data)
        return self

    def run(self, *arguments):
        paths = self._new_output(), self._new_output()
        code = finish(start_command(arguments, self.env, *paths))
        return subprocess.CompletedProcess(arguments, code, *(path.read_text() for path in paths))

    def start(self, *arguments, prepare=None):
        """A command that runs until it is stopped, or this installation is closed."""
        path = self._new_output()
        running = Serving(start_command(arguments, self.env, path, path, prepare), path)
        self.callback(running.stop)
        return running

    def serve(self, *arguments, prepare=None):
        return self.start("serve", "--port", "0", *arguments, prepare=prepare)

    def _new_output(self):
        return self.folder / f"output-{next(self._starts)}"
