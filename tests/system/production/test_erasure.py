"""An erased conversation can't be read back from SQLite's files."""

import sqlite3
from contextlib import closing

from tests.support.servers import wait_for
from tests.support.tenants import data, schema


def test_erased_text_leaves_the_database_and_its_write_ahead_log(site, endpoint):
    site.set_up()
    _, api = site.open()
    agent = api.add_agent()
    api.add_tool(endpoint.url, agent, parameterSchema=schema(note="string"))
    names = ("Lovelace", "Hopper", "Noether")
    for name in names:
        # Longer than a page, so that erasing it frees some.
        endpoint.reply({"about": f"{name} " * 1000})
        api.invoke(agent, {"note": name}, conversationId=name)

    def on_disk():
        stored = b"".join(path.read_bytes() for path in site.data.glob("oktivo.sqlite3*"))
        return [name for name in names if name.encode() in stored]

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
