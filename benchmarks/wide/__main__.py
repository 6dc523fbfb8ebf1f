"""Times the pages, forms, routes, chat, importers, jobs and commands, against the targets.

    python -m benchmarks.wide [--postgres [URL]] [--small] [--keep FOLDER] [--only PART]

The install has 1,000,000 logs, 5,000 tools and 1,000 agents, and takes minutes to seed.
"""

import os
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

import django

from benchmarks.endpoint import run_endpoint
from benchmarks.wide.install import open_install, serve
from benchmarks.wide.remote import run_remote
from benchmarks.wide.timing import READY_MS, Cost, Row, describe

_PARTS = (
    *("config", "pages", "routes", "forms", "calls", "chat"),
    *("importers", "live", "purge", "commands"),
)


def main() -> None:
    options = _read_options()
    with (
        tempfile.TemporaryDirectory(prefix="oktivo-wide-") as name,
        open_install(
            Path(name), kept=options.keep, postgres=options.postgres, small=options.small
        ) as seeded,
    ):
        os.environ["DJANGO_SETTINGS_MODULE"] = "oktivo.settings"
        django.setup()
        every: list[Row] = []
        for title, timed in _time_parts(Path(name), seeded, options.only or _PARTS):
            every += (rows := list(timed))
            print(describe(title, rows), end="\n\n", flush=True)
    misses = [row for row in every if row.is_miss]
    targets, untimed = sum(bool(row.target) for row in every), sum(not r.cost for r in every)
    print(f"{targets - len(misses)} of {targets} targets met; {untimed} rows not timed.")
    if misses:
        print(f"\n{describe('Misses', misses)}")


def _time_parts(
    folder: Path, seeded: dict[str, str], parts: Iterable[str]
) -> Iterator[tuple[str, Iterable[Row]]]:
    # These need Django, which needs the install.
    from benchmarks.wide import background, calls, chat, config, forms, routes
    from benchmarks.wide.world import World

    with run_endpoint(folder) as endpoint, run_remote() as remote:
        with serve(folder) as server:
            ready = Row("`oktivo serve`, until ready", Cost(server.ready_ms), READY_MS)
            yield "Starting", [ready, *background.time_jobs()]
            world = World(server, seeded, endpoint, remote)
            timers = {
                "config": config.time_config,
                "pages": routes.time_pages,
                "routes": routes.time_routes,
                "forms": forms.time_forms,
                "calls": calls.time_calls,
                "chat": chat.time_chat,
                "importers": background.time_importers,
                "live": background.time_live_calls,
            }
            yield from ((p.capitalize(), timer(world)) for p, timer in timers.items() if p in parts)
        if "purge" in parts:
            with serve(folder, OKTIVO_LOG_RETENTION_DAYS="28") as server:
                yield "Purge", background.time_purge(World(server, seeded, endpoint, remote))
    if "commands" in parts:
        yield "Commands", background.time_commands(folder)


def _read_options() -> Namespace:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--postgres", nargs="?", const="", metavar="URL", help="a throwaway cluster, or this one"
    )
    parser.add_argument("--small", action="store_true", help="1,000 logs, 50 tools and 10 agents")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="seed here only once, and run on a copy"
    )
    parser.add_argument("--only", action="append", choices=_PARTS)
    options = parser.parse_args()
    if options.keep and options.postgres == "":
        parser.error("--keep needs the URL of a PostgreSQL database that lasts")
    return options


if __name__ == "__main__":
    main()
