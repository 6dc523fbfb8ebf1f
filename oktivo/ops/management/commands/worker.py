from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError

from oktivo.jobs.worker import run_worker
from oktivo.ops.startup import prepare_database
from tools_app.runtime import flush_spans


class Command(BaseCommand):
    help = "Migrates the database, then runs jobs and the schedule from Redis."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.REDIS_URL:
            raise CommandError(
                "Set OKTIVO_REDIS_URL, here and for the server, to use a separate worker. "
                "Without it, `oktivo serve` runs jobs itself."
            )
        prepare_database()
        self.stdout.write("Oktivo's worker is starting. Stop it with Ctrl-C.")
        self.stdout.flush()
        code = run_worker()
        flush_spans()
        if code:
            raise CommandError("The worker stopped on an error", returncode=code)
