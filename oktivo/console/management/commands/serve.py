from argparse import ArgumentParser
from typing import Any

import uvicorn
from django.core.management import BaseCommand
from django.db import connections

from oktivo.console.startup import prepare_database


class Command(BaseCommand):
    help = "Migrates the database, then serves the pages, the API and calls."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--workers", type=int, default=1, help="server processes")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        prepare_database()
        connections.close_all()
        self.stdout.write(f"Oktivo is starting at http://{host}:{port}")
        self.stdout.flush()
        uvicorn.run(
            "oktivo.asgi:application",
            host=host,
            port=port,
            workers=workers,
            lifespan="on",
            ws="none",
            log_config=None,
            # A URL can hold a reset token or a caller's id, and every call has its log row.
            access_log=False,
            server_header=False,
            # Longer than common proxies and clients keep theirs, so we never close one under them.
            timeout_keep_alive=75,
        )
