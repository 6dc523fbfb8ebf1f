from datetime import timedelta

from agents_app.conversations import purge_conversations
from oktivo.connections.authorizations import purge_authorizations
from oktivo.connections.token_store import RENEWAL_PERIOD, purge_tokens
from oktivo.jobs.models import Job
from oktivo.jobs.registry import job
from tools_app.actions.calls import expire_holds, purge_claims
from tools_app.actions.connections import purge_unused_secrets
from tools_app.actions.inline_migration import MIGRATION_JOB, run_migration
from tools_app.actions.past_values import MASK_JOB, run_masking
from tools_app.actions.tool_tests import VERIFY_JOB, run_verification
from tools_app.drafts import purge_drafts
from tools_app.mcp_servers.daily_check import check_servers
from tools_app.renewals import renew_idle_tokens

# The test's request may have been sent, so a crashed job is never run again.
job(VERIFY_JOB, rerun=False)(run_verification)
job(MIGRATION_JOB)(run_migration)
job(MASK_JOB)(run_masking)


@job("expired.purge", every=timedelta(minutes=5))
def purge_expired(_: Job) -> None:
    expire_holds()
    purge_claims()
    purge_conversations()
    purge_drafts()
    purge_unused_secrets()
    purge_tokens()
    purge_authorizations()


@job("mcp_servers.check", every=timedelta(days=1))
def check_mcp_servers(_: Job) -> None:
    check_servers()


@job("tokens.renew", every=RENEWAL_PERIOD)
def renew_tokens(_: Job) -> int:
    return renew_idle_tokens()
