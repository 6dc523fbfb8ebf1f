"""What a write means, as a digest: two calls with the same one are a write and its repeat."""

from oktivo.connections.encryption import digest
from oktivo.core.arguments import read_arguments
from oktivo.core.jsonvalue import Json, comparable
from oktivo.core.placeholders import Values
from oktivo.core.request import public_user
from oktivo.core.results import CallFailure
from tools_app.runtime.run import Run


def digest_arguments(run: Run) -> str:
    arguments = run.arguments
    if arguments is None:
        try:
            arguments = read_arguments(run.call.arguments)
        except CallFailure:
            arguments = run.call.arguments
    return digest(comparable(arguments))


def intent_of(run: Run, arguments_key: str, values: Values, *, by_id: bool = False) -> str | None:
    if not run.conversation_key or (by_id and not run.tool.id):
        return None
    tool = run.tool
    served: list[Json] = [
        placeholder.look_up(values)
        for placeholder in (tool.placeholders if tool.template else ())
        if placeholder.source in ("variable", "user", "saved") and not placeholder.is_secret
    ]
    served += [tool.spec.fixed_params, public_user(run.user) if tool.spec.kind == "webhook" else {}]
    name, occurrence = tool.id if by_id else tool.spec.tool_name, run.call.occurrence
    return digest(run.conversation_key, name, arguments_key, served, occurrence)


def next_intent_of(run: Run) -> str | None:
    """Of the same call, made after this one has replaced a saved value that it uses.

    A write that moves a booking and saves its new id would otherwise never match its repeat.
    """
    names = run.tool.spec.save_fields
    if not (names and run.tool.runs_once and "saved" in run.tool.sources):
        return None
    saved = {**run.values["saved"], **{name: run.to_save.get(name) for name in names}}
    try:
        return intent_of(run, digest_arguments(run), {**run.values, "saved": saved})
    except CallFailure:
        # The value has been cleared, so the same call can't be sent either.
        return None
