"""An erased conversation can't be read back from SQLite's files."""

import random
import sqlite3
from contextlib import closing

from tests.support.servers import wait_for
from tests.support.stored_text import expand
from tests.support.tenants import data, schema


def test_erased_text_leaves_the_database_and_its_write_ahead_log(site, endpoint):
    site.set_up()
    _, api = site.open()
    agent = api.add_agent()
    api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    names = ("Lovelace", "Hopper", "Noether")
    for name in names:
        endpoint.reply({"about": f"{name} " * 1000})
        api.invoke(agent, {"note": name}, conversationId=name)
        # Longer than a page even when compressed, so that erasing it frees some.
        endpoint.reply({"about": random.Random(name).randbytes(10_000).hex()})
        api.invoke(agent, {"note": "More"}, conversationId=name)

    def on_disk():
        stored = b"".join(path.read_bytes() for path in site.data.glob("oktivo.sqlite3*"))
        text = expand(stored)
        signs = [
            [name for name in names if name.encode() in stored],
            [name for name in names if f"{name} {name}".encode() in text],
            [name for name in names if any(piece in stored for piece in pieces[name])],
        ]
        # Ids in clear, compressed text and parts of long rows must all tell the same story.
        return signs[0] if signs[0] == signs[1] == signs[2] else signs

    with closing(sqlite3.connect(site.data / "oktivo.sqlite3")) as database:
        logs = "SELECT conversation_id, packed_detail FROM logs_app_calllog ORDER BY id"
        pieces = {
            name: [packed[at : at + 32] for at in range(500, len(packed) - 500, 1000)]
            for name, packed in database.execute(logs)
        }

    assert on_disk() == list(names)
    data(api.delete(f"/agents/{agent}/conversations/Lovelace"))
    assert on_disk() == ["Hopper", "Noether"]

    # A long read, such as a backup, holds up neither the erasure nor calls.
    with closing(sqlite3.connect(site.data / "oktivo.sqlite3", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM logs_app_calllog").fetchall()
        data(api.delete(f"/agents/{agent}/conversations/Hopper"))
        assert api.invoke(agent)["success"]
    wait_for(lambda: on_disk() == ["Noether"])
