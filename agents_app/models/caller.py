from django.db import models

from oktivo.accounts.models import Row


class ConversationCaller(Row):
    """A caller who was named in a conversation's context, so that an erasure finds it."""

    conversation_key = models.CharField(max_length=32, db_index=True)
    agent_id = models.CharField(max_length=40)
    conversation_id = models.CharField(max_length=200)
    # The digest of a user id or of a number: see `logs_app.callers`.
    caller_key = models.CharField(max_length=32, db_index=True)
