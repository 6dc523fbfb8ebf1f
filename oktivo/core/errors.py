"""The ways a request is refused. Each message is a sentence that is safe to show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar, Self


class Refusal(Exception):
    status: ClassVar[int]

    def __init__(self, message: str, errors: Mapping[str, Sequence[str]] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.errors = {field: list(problems) for field, problems in (errors or {}).items()}

    @classmethod
    def about(cls, field: str, problem: str) -> Self:
        return cls(f"{field}: {problem}", {field: [problem]})


class Invalid(Refusal):
    status = 400

    @classmethod
    def missing(cls, field: str) -> Self:
        message = f"{field} is required"
        return cls(message, {field: [message]})


class Unauthenticated(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class MethodNotAllowed(Refusal):
    status = 405

    def __init__(self, allowed: Sequence[str]) -> None:
        self.allowed = ", ".join(allowed)
        super().__init__(f"This route takes only {self.allowed}")


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Throttled(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503


@contextmanager
def as_field_error(field: str) -> Iterator[None]:
    """Reports a `ValueError` as a problem with one field."""
    try:
        yield
    except ValueError as error:
        raise Invalid.about(field, str(error)) from None
