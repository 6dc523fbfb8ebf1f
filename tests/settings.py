"""The product's own settings, on a data directory and a database that belong to this run."""

import atexit
import os
import shutil
import tempfile

_data_dir = tempfile.mkdtemp(prefix="oktivo-test-")
atexit.register(shutil.rmtree, _data_dir, ignore_errors=True)
os.environ["OKTIVO_DATA_DIR"] = _data_dir
os.environ["OKTIVO_ALLOWED_TARGETS"] = "127.0.0.1"
# Sample tools name public hosts, which must never be reached.
os.environ["OKTIVO_WARM_UP"] = "loopback"
os.environ["OKTIVO_INTERNAL_SECRET"] = "internal-secret-for-tests"

from oktivo.settings import *  # noqa: E402, F403
from oktivo.settings import DATABASES  # noqa: E402

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, so that real server processes can share it.
    DATABASES["default"]["TEST"] = {"NAME": f"{_data_dir}/test.sqlite3"}
