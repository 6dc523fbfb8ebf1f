"""A value that is made a secret leaves the revisions and logs from when it wasn't one."""

from logs_app.entries import mask_logs
from oktivo.core.checks import secrets_used_by
from oktivo.core.jsonvalue import JsonObject
from oktivo.core.known_secrets import with_placeholders
from oktivo.jobs.actions import enqueue
from oktivo.jobs.models import Job
from tools_app.credentials import named_secrets_of
from tools_app.models import Tool
from tools_app.selectors import is_organization_wide

MASK_JOB = "logs.mask"


def hide_past_values(tool: Tool, fields_before: JsonObject) -> None:
    """Inside the action that has saved the tool."""
    is_rewritten = _rewrite_revisions(tool, fields_before)
    if is_rewritten or named_secrets_of(tool).json(fields_before) != fields_before:
        enqueue(MASK_JOB, {"toolId": tool.id})


def _rewrite_revisions(tool: Tool, fields_before: JsonObject) -> bool:
    """Puts each secret's placeholder where its value stood. Versions send what they did."""
    connection = tool.connection
    if connection is None or not connection.secret_names or tool.fields == fields_before:
        return False
    used = secrets_used_by(tool.spec)
    secrets = {k: v for k, v in connection.open().auth.secrets.items() if k in used}
    is_rewritten = False
    for revision in tool.revisions.filter(number__lt=tool.revision) if secrets else ():
        if (fields := with_placeholders(revision.fields, secrets)) == revision.fields:
            continue
        can_send = (
            revision.origin
            and revision.choose_connection([connection], revision.customer_id)
            and (revision.is_approved or not is_organization_wide(connection))
        )
        if can_send:
            revision.connection_id = revision.connection_id or connection.id
        elif revision.versions.exists():
            # The secret isn't for this request, so its version would have nothing to send.
            continue
        revision.fields, is_rewritten = fields, True
        revision.save(update_fields=["fields", "connection_id"])
    return is_rewritten


def run_masking(job: Job) -> None:
    if tool := Tool.unscoped.filter(id=job.payload["toolId"]).first():
        mask_logs(tool.organization_id, tool.id, named_secrets_of(tool))
