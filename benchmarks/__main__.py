"""Times Oktivo beside its peers, and prints a Markdown table. Fails if one of our checks does."""

import platform
import resource
import shutil
import signal
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

from benchmarks.endpoint import ECHO_MODULE, NGINX, run_endpoint
from benchmarks.load import Product, measure
from benchmarks.ours import run_oktivo
from benchmarks.peers import FASTMCP_VERSION, TOOLBOX_VERSION, run_fastmcp, run_toolbox
from benchmarks.processes import LOAD_CORE, PRODUCT_CORE, run_postgres
from benchmarks.report import NAMES, Results, describe_comparison, describe_soak
from benchmarks.work import WORK

_SOAK_STEPS = 10


def main() -> None:
    options = _read_options()
    _check_machine(options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 16384), most_files))

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oktivo-bench-")))
        endpoint = stack.enter_context(run_endpoint(folder))
        database_url = stack.enter_context(run_postgres()) if options.postgres else ""
        starts: dict[str, Callable[[Path, str], AbstractContextManager[Product]]] = {
            "oktivo": partial(run_oktivo, database_url=database_url),
            "fastmcp": run_fastmcp,
            "toolbox": run_toolbox,
        }
        products = {p: stack.enter_context(starts[p](folder, endpoint)) for p in options.products}
        if options.soak:
            results = _soak(products["oktivo"], endpoint, options.soak)
        else:
            results = _compare(products, endpoint, options)
    print(
        f"\nOktivo on {'PostgreSQL' if options.postgres else 'SQLite'}, "
        f"Python {platform.python_version()}, {platform.machine()}, one core."
    )
    sys.exit(_report_checks(results))


def _read_options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--products", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--seconds", type=int, help="of each run (default: 5; 15 for slow)")
    parser.add_argument("--rounds", type=int, default=3, help="to take the median of (default: 3)")
    parser.add_argument("--postgres", action="store_true", help="use a throwaway PostgreSQL")
    parser.add_argument(
        "--soak", type=float, metavar="MINUTES", help="instead, watch Oktivo's memory under load"
    )
    options = parser.parse_args()
    if not (options.seconds in (None, *range(1, 601)) and 1 <= options.rounds <= 25):
        parser.error("--seconds goes from 1 to 600, and --rounds from 1 to 25")
    if options.soak is not None and not 0 < options.soak <= 120:
        parser.error("--soak takes more than 0 minutes, and at most 120")
    options.products = ["oktivo"] if options.soak else list(dict.fromkeys(options.products))
    return options


def _check_machine(options: Namespace) -> None:
    if PRODUCT_CORE == LOAD_CORE:
        sys.exit("The benchmarks need two cores")
    found = {
        "wrk": shutil.which("wrk"),
        "nginx-light": shutil.which(NGINX),
        "libnginx-mod-http-echo": ECHO_MODULE.exists(),
        "npm": "toolbox" not in options.products or shutil.which("npm"),
        "postgresql": not options.postgres or shutil.which("pg_virtualenv"),
    }
    if missing := [package for package, present in found.items() if not present]:
        sys.exit(f"The benchmarks need some programs: apt-get install {' '.join(missing)}")


def _compare(products: dict[str, Product], endpoint: str, options: Namespace) -> Results:
    results: Results = {row: {name: [] for name in products} for row in options.rows}
    for row, runs in results.items():
        seconds = options.seconds or WORK[row].seconds
        for product in products.values():
            measure(product, WORK[row], 1, endpoint)  # To open connections and fill caches.
        # Products take turns, so that a slow minute on the machine is everyone's.
        for _ in range(options.rounds):
            for name, product in products.items():
                runs[name].append(run := measure(product, WORK[row], seconds, endpoint))
                progress = f"{run.rate:,.0f} calls/s, {run.median:.2f} ms, {run.memory:.0f} MB"
                print(f"{row}, {name}: {progress}", file=sys.stderr)
    print(describe_comparison(results, list(products)))
    print(
        f"\nThe median of {options.rounds} interleaved rounds; distrust a gap under 1.3x. "
        f"FastMCP {FASTMCP_VERSION} and MCP Toolbox {TOOLBOX_VERSION} do less: they check no key, "
        "keep no log, and treat a write as a read."
    )
    return results


def _soak(oktivo: Product, endpoint: str, minutes: float) -> Results:
    # Half of it is writes, since conversations and claims are what could pile up.
    seconds = max(1, round(minutes * 60 / _SOAK_STEPS / 2))
    reads, writes = [], []
    for step in range(1, _SOAK_STEPS + 1):
        reads.append(measure(oktivo, WORK["slow"], seconds, endpoint))
        writes.append(measure(oktivo, WORK["writes"], seconds, endpoint))
        print(f"step {step} of {_SOAK_STEPS}: {writes[-1].memory:.0f} MB", file=sys.stderr)
    print(describe_soak(reads, writes, seconds * 2))
    return {"slow": {"oktivo": reads}, "writes": {"oktivo": writes}}


def _report_checks(results: Results) -> int:
    ours = [run for runs in results.values() for run in runs.get("oktivo", [])]
    if ours:
        calls, logged = sum(run.calls for run in ours), sum(run.logged for run in ours)
        print(f"It answered {calls:,} calls and wrote {logged:,} log rows.")
    for row, runs in results.items():
        for name in runs:
            for problem in (problem for run in runs[name] for problem in run.problems):
                print(f"- (!) {NAMES[name]}, {row}: {problem}")
    return int(any(run.problems for run in ours))


if __name__ == "__main__":
    main()
