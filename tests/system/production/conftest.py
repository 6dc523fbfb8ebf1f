"""These tests make their own installations. Each runs in the pass for the database that it uses."""

import os

import pytest

from tests.support.sites import Site

if os.environ.get("OKTIVO_DATABASE_URL", "").startswith("postgres"):
    collect_ignore = ["test_sqlite.py", "test_settings.py", "test_erasure.py", "test_mail.py"]
else:
    collect_ignore = ["test_postgres.py", "test_pgbouncer.py"]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as made:
        yield made
