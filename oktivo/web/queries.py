"""Refuses unknown filters. Ignoring one could show more rows than were asked for."""

from collections.abc import Collection

from django.http import QueryDict

from oktivo.core.errors import Invalid


def refuse_unknown_filters(query: QueryDict, known: Collection[str]) -> None:
    """An empty one counts as left out."""
    for name, texts in query.lists():
        if name not in known and any(texts):
            raise Invalid.about(name, f"There is no such filter. Use {', '.join(known)}")
        # Stripped, it would be no filter at all. In a search box that is what is meant.
        if name != "q" and any(text.isspace() for text in texts):
            raise Invalid.about(name, "This filter holds only spaces")
        if len(set(texts)) > 1:
            raise Invalid.about(name, "Give this filter only once")
