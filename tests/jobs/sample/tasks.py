import os
import urllib.request
from datetime import timedelta

from oktivo.core.errors import Invalid
from oktivo.jobs.actions import report_progress
from oktivo.jobs.registry import job


@job("echo")
def echo(job):
    report_progress(job, {"done": 1})
    return {"payload": job.payload, "pid": os.getpid()}


@job("fail")
def fail(job):
    if job.payload == "refuse":
        raise Invalid("The tool has no URL")
    if job.payload == "crash":
        raise RuntimeError("token sk-123")
    return object()


@job("fetch")
@job("fetch_once", rerun=False)
def fetch(job):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(job.payload) as reply:
        return reply.status


@job("yearly", every=timedelta(days=365))
def yearly(job):
    return None
