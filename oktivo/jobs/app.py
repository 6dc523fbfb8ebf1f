"""The Celery app: one task, whose message is a job's id, on Redis or in this process's memory."""

import logging
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from celery import Celery
from django.conf import settings

from oktivo.jobs.execution import run_job

logger = logging.getLogger(__name__)

# Jobs mostly wait on an endpoint, and a few slow ones must not hold up an alert.
THREADS = 32
PAUSE_AFTER_FAILURE_SECONDS = 2

_broker_url = settings.REDIS_URL or "memory://localhost"
# Celery's Django fixup would run the system checks again, and close connections that we manage.
app = Celery("oktivo", fixups=[])
# The pool's threads look their task up in the default app.
app.set_default()
app.conf.update(
    # Unlike `broker_url`, these win over another project's CELERY_BROKER_URL.
    broker_read_url=_broker_url,
    broker_write_url=_broker_url,
    broker_connection_max_retries=None,
    broker_connection_retry_on_startup=True,
    task_default_queue="oktivo",
    task_ignore_result=True,
    worker_concurrency=THREADS,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_pool="threads",
    worker_prefetch_multiplier=1,
    worker_redirect_stdouts=False,
)
if not settings.REDIS_URL:
    # Any prefetch limit would stall this transport, which sees acknowledgements only every 2 s.
    app.conf.update(
        broker_transport="oktivo.jobs.memory_broker:Transport", worker_prefetch_multiplier=0
    )

_task = app.task(run_job, name="oktivo.run_job", shared=False, lazy=False)


class _Announcer:
    """Talks to the broker on a thread of its own, so that an outage holds nobody up."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="announce")
        self._paused_until = 0.0

    def __call__(self, job_id: str) -> None:
        self._thread.submit(self._publish, job_id)

    def _publish(self, job_id: str) -> None:
        if monotonic() < self._paused_until:
            return
        impatient = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 2}
        try:
            with app.connection_for_write(transport_options=impatient) as connection:
                _task.apply_async([job_id], connection=connection, retry=False)
        except Exception as error:
            self._paused_until = monotonic() + PAUSE_AFTER_FAILURE_SECONDS
            logger.warning("The broker can't be reached, so jobs will start late: %s", error)


# A message that is lost costs only time: the schedule announces waiting jobs again.
announce = _Announcer()
