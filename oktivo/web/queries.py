"""Refuses unknown filters. Ignoring one could show more rows than were asked for."""

from collections.abc import Collection

from django.http import QueryDict

from oktivo.core.errors import Invalid


def refuse_unknown_filters(query: QueryDict, known: Collection[str]) -> None:
    """A blank one counts as left out."""
    for name, texts in query.lists():
        if name not in known and any(texts):
            raise Invalid.about(name, f"There is no such filter. Use {', '.join(known)}")
        if len(set(texts)) > 1:
            raise Invalid.about(name, "Give this filter only once")
