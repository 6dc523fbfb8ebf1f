"""Exporting and applying the whole configuration, by the API, the pages and the commands."""

import os
import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.instance import OKTIVO
from benchmarks.wide.timing import Row
from benchmarks.wide.world import World
from oktivo.core.jsonvalue import JsonObject


def time_config(world: World) -> Iterator[Row]:
    """Each is run once and has no target, since its work grows with the install."""
    config: JsonObject = {}
    file = bytearray()
    server = {"OKTIVO_URL": str(world.site.base_url), "OKTIVO_API_KEY": world.seeded["apiKey"]}
    run = partial(subprocess.run, env=os.environ | server, check=True, stdout=subprocess.PIPE)

    def apply(changes: int) -> None:
        for tool in config["sharedTools"][:changes]:
            tool["toolDescription"] = world.new_name()
        if len(made := world.client.apply_config(config)["changes"]) != changes:
            raise RuntimeError(f"{len(made)} changes were applied, and not {changes}: {made[:3]}")

    def preview() -> None:
        page = world.site.post("/settings/configuration", files={"file": ("a.yaml", bytes(file))})
        if 'name="previewed"' not in page.text:
            raise RuntimeError(f"The file wasn't previewed: {page.text}")

    works: dict[str, Callable[[], object]] = {
        "Export: client": lambda: config.update(world.client.export_config()),
        "Export: page": lambda: world.site.get("/settings/configuration/export").raise_for_status(),
        "`oktivo export`": lambda: file.extend(run([*OKTIVO, "export"]).stdout),
        "Apply, with no change: client": partial(apply, 0),
        "Apply, with 5 changes: client": partial(apply, 5),
        "Preview, with 5 changes: page": preview,
        "`oktivo apply`, with 5 changes": lambda: run([*OKTIVO, "apply", "-"], input=file),
    }
    for label, work in works.items():
        yield Row(label, world.meter.time_once(work))
