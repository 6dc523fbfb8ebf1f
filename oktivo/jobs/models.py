"""A job's row is its whole state. The broker only hints that a row is waiting."""

from django.db import models
from django.db.models import Q
from django.utils import timezone

from oktivo.db.fields import JsonTextField


class JobState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


UNFINISHED = [JobState.QUEUED, JobState.RUNNING]


class Job(models.Model):
    id = models.CharField(primary_key=True, max_length=40)
    kind = models.CharField(max_length=100)
    # Who may read it, such as an organization's id. Empty for the installation's own jobs.
    owner = models.CharField(max_length=100, blank=True)
    state = models.CharField(max_length=10, choices=JobState, default=JobState.QUEUED)
    # Stored as they are: give ids, or text that is already encrypted.
    payload = JsonTextField(null=True)
    progress = JsonTextField(null=True)
    result = JsonTextField(null=True)
    error = models.TextField(blank=True)
    exclusive = models.BooleanField(default=False)
    # For a periodic job, when its period began.
    period = models.DateTimeField(null=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)
    # For a job that failed and will be tried again, when. Until then `error` has the cause.
    retry_at = models.DateTimeField(null=True)
    started_at = models.DateTimeField(null=True)
    heartbeat_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    unscoped = models.Manager["Job"]()

    class Meta:
        indexes = [
            models.Index(fields=["state", "kind"], name="job_by_state"),
            models.Index(fields=["kind", "id"], name="job_by_kind"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["kind", "period"], name="one_job_per_period"),
            models.UniqueConstraint(
                fields=["kind"],
                condition=Q(exclusive=True, state__in=UNFINISHED),
                name="one_exclusive_job_at_a_time",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"

    @property
    def finished(self) -> bool:
        return self.state not in UNFINISHED
