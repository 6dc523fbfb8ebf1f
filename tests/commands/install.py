"""An installation of a test's own: its data directory, and every other setting at its default."""

import os
import re
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tests.servers import OKTIVO, ROOT, wait_for


@dataclass
class Serving:
    process: subprocess.Popen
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
            assert self.process.poll() is None, self.output
            return re.search(pattern, self.output, re.MULTILINE)

        return wait_for(search, seconds=120)[1]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)


class Install(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.data = folder, folder / "data"
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("OKTIVO_")}
        self.env = {**inherited, "OKTIVO_DATA_DIR": str(self.data), "PYTHONPATH": str(ROOT)}
        self._starts = count()

    def run(self, *arguments):
        command = [*OKTIVO, *arguments]
        return subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=120)

    def serve(self, *arguments):
        path = self.folder / f"output-{next(self._starts)}"
        with path.open("w") as output:
            command = [*OKTIVO, "serve", "--port", "0", *arguments]
            process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        serving = Serving(process, path)
        self.callback(serving.stop)
        return serving
