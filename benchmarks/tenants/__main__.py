"""Runs each heavy load while a second organization sends 50 quick reads a second.

    python -m benchmarks.tenants [GROUP ...]

The target: every read succeeds, with a p99 under 50 ms or within 3x of its own when alone.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.instance import OKTIVO, make_environment
from benchmarks.ports import free_port
from benchmarks.processes import LOAD_CORE, PRODUCT_CORE, pinned, resident_mb, run_server
from benchmarks.tenants.bystander import Bystander, Reads, run_bystander
from benchmarks.tenants.client import Account, open_client
from benchmarks.tenants.loads import GROUPS, SECONDS, Load, answer
from oktivo.config.open_files import raise_limit

_ALONE_SECONDS = 2
_HEADINGS = "| Load | p99 alone | p99 | Target | Failed reads | Met | Server, MB | The load got |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"There is no group {', '.join(unknown)}")
    raise_limit()
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="oktivo-tenants-") as name:
        folder = Path(name)
        logins = [_add_organization(folder / "empty", owner) for owner in ("load", "reads")]
        os.sched_setaffinity(0, {LOAD_CORE})
        print(f"{_HEADINGS}\n|---|--:|--:|--:|--:|---|--:|---|")
        missed = sum(_run_group(group, folder, logins) for group in groups)
    print(f"\nTimes are in ms. {missed} missed the target, in {time.monotonic() - started:.0f} s.")
    raise SystemExit(bool(missed))


def _environment(data_dir: Path) -> dict[str, str]:
    return make_environment(data_dir, "", "127.0.0.1")


def _add_organization(data_dir: Path, name: str) -> tuple[str, str, str]:
    setup = [*OKTIVO, "setup", "--org", name, "--email", f"{name}@example.com", "--json"]
    made = json.loads(subprocess.check_output(setup, env=_environment(data_dir), timeout=60))
    return made["email"], made["password"], made["apiKey"]


def _run_group(group: str, folder: Path, logins: list[tuple[str, str, str]]) -> int:
    """How many of its loads missed the target."""
    port, data_dir = free_port(), shutil.copytree(folder / "empty", folder / group)
    limit = ["prlimit", "--nofile=1024:1024"] if group == "files" else []
    command = pinned(PRODUCT_CORE, *limit, *OKTIVO, "serve", "--port", port)
    loud, quiet = (Account(port, *login) for login in logins)
    missed = 0
    with (
        run_server(command, port, folder / f"{group}.log", _environment(data_dir)) as pid,
        run_bystander(quiet) as bystander,
    ):
        bystander.start()
        time.sleep(_ALONE_SECONDS)
        alone = bystander.stop().p99
        for title, load in GROUPS[group].items():
            reads, endings, megabytes = asyncio.run(_run_load(load, loud, bystander, pid))
            target = max(50, 3 * alone)
            is_met = reads.p99 <= target and not reads.failures
            missed += not is_met
            print(
                f"| {title} | {alone:.0f} | {reads.p99:.0f} | {target:.0f} "
                f"| {_counts(reads.failures) or 0} of {len(reads.milliseconds)} "
                f"| {'Yes' if is_met else 'NO'} | {megabytes:.0f} | {_counts(endings)} |",
                flush=True,
            )
    return missed


async def _run_load(
    load: Load, account: Account, bystander: Bystander, pid: int
) -> tuple[Reads, Counter[str], float]:
    """The reads, how the load's own steps ended, and the most memory that the server held."""
    endings, megabytes = Counter[str](), 0.0
    async with open_client(account, answer) as client:
        planned = await load(client)
        bystander.start()
        running = asyncio.gather(asyncio.sleep(SECONDS), *(each.run(endings) for each in planned))
        while not running.done():
            megabytes = max(megabytes, resident_mb(pid))
            await asyncio.wait([running], timeout=0.05)
        running.result()
        return bystander.stop(), endings, megabytes


def _counts(endings: Counter[str]) -> str:
    return ", ".join(f"{count} x {ending}" for ending, count in endings.most_common())


if __name__ == "__main__":
    main()
