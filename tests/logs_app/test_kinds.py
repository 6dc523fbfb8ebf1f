"""What the table of kinds must agree with."""

from logs_app.models import CallLog
from oktivo.core.kinds import KINDS
from tools_app.models import Tool


def test_every_kinds_name_fits_its_columns():
    room = min(model._meta.get_field("kind").max_length for model in (Tool, CallLog))

    assert [name for name in KINDS if len(name) > room] == []
