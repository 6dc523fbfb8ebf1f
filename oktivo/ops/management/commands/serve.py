import signal
from argparse import ArgumentParser
from contextlib import ExitStack, suppress
from threading import Thread
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connections

from oktivo.ops.serve import exposure_warning, listen, local_address, serve, wait_until_healthy
from oktivo.ops.startup import prepare_database

if TYPE_CHECKING:
    from oktivo.demo.run import Demo


class Command(BaseCommand):
    help = "Migrates the database, then serves the pages, the API and calls."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument("--workers", type=int, default=1, help="server processes")
        parser.add_argument(
            "--demo", action="store_true", help="add a sample clinic API and an agent that uses it"
        )

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        if workers < 1:
            raise CommandError("--workers must be 1 or more")
        # uvicorn raises the signal again once it has stopped; this way we still get to tidy up.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            listener = stack.enter_context(listen(host, port))
            if warning := exposure_warning(listener.getsockname()[0], settings.PUBLIC_URL):
                self.stderr.write(warning, self.style.WARNING)
            prepare_database()
            demo = None
            if options["demo"]:
                from oktivo.demo.run import run_demo  # A plain start needn't load it.

                demo = stack.enter_context(run_demo())
            connections.close_all()
            Thread(target=self._announce, args=[local_address(listener), demo], daemon=True).start()
            serve(listener, workers)

    def _announce(self, address: str, demo: "Demo | None") -> None:
        wait_until_healthy(address)
        local_url = f"http://{address}"
        url = settings.PUBLIC_URL or local_url
        behind = "" if url == local_url else f" (listening on {address})"
        self._say(f"Oktivo is ready at {url}{behind}")
        if demo:
            demo.welcome(self._say, url=url, local_url=local_url)

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
