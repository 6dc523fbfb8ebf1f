"""A value that is made a secret is masked in the calls that were logged while it wasn't one."""

from logs_app.entries import mask_logs
from oktivo.core.jsonvalue import JsonObject
from oktivo.jobs.actions import enqueue
from oktivo.jobs.models import Job
from tools_app.credentials import named_secrets_of
from tools_app.models import Tool

MASK_JOB = "logs.mask"


def mask_past_logs(tool: Tool, fields_before: JsonObject) -> None:
    """Inside the action that has saved the tool."""
    if named_secrets_of(tool).json(fields_before) != fields_before:
        enqueue(MASK_JOB, {"toolId": tool.id})


def run_masking(job: Job) -> None:
    if tool := Tool.unscoped.filter(id=job.payload["toolId"]).first():
        mask_logs(tool.organization_id, tool.id, named_secrets_of(tool))
