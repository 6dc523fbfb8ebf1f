"""What every product calls: nginx, answering JSON at once or after 200 ms."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.ports import free_port
from benchmarks.processes import LOAD_CORE, pinned, run_server
from benchmarks.work import LARGE_READS, TOKEN

MARKER = "from-the-endpoint"
NGINX = "/usr/sbin/nginx"
ECHO_MODULE = Path("/usr/lib/nginx/modules/ngx_http_echo_module.so")

_SLOTS = [
    {"id": f"S{hour}", "start": f"2030-01-07T{hour}:00:00Z", "minutes": 30, "room": "2B"}
    for hour in range(10, 16)
]
REPLY = json.dumps({"marker": MARKER, "slots": _SLOTS})


def large_reply(kilobytes: int, *, echoes_token: bool = False) -> str:
    slots = [
        {
            **_SLOTS[number % len(_SLOTS)],
            "id": f"S{number}",
            "clinician": {"name": f"Dr Okafor {number % 37}", "languages": ["en", "fr"]},
            "note": "Bring your insurance details, and arrive ten minutes early.",
            "price": 40.5 + number % 90,
        }
        for number in range(kilobytes * 1000 // 248)
    ]
    echo = {"next": f"/slots?page=2&access_token={TOKEN}"} if echoes_token else {}
    return json.dumps({"marker": MARKER, "slots": slots, "total": len(slots), **echo})


@contextmanager
def run_endpoint(folder: Path) -> Iterator[str]:
    port = free_port()
    temporary = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = folder / "nginx.conf"
    (folder / "large").mkdir()
    for name, kilobytes in LARGE_READS.items():
        reply = large_reply(kilobytes, echoes_token=name.startswith("echo_"))
        (folder / "large" / name).write_text(reply)
    config.write_text(f"""
        load_module {ECHO_MODULE};
        daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 8192; }}
        http {{
            {" ".join(f"{name}_temp_path {name};" for name in temporary)}
            access_log off; default_type application/json; keepalive_requests 100000000;
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                location /fast {{ return 200 '{REPLY}'; }}
                location /slow {{ echo_read_request_body; echo_sleep 0.2; echo '{REPLY}'; }}
                # A file is refused to a POST, and served as that refusal's page.
                location /large {{ root {folder}; sendfile on; error_page 405 =200 $uri; }}
                location = /status {{ stub_status; }}
            }}
        }}
    """)
    command = pinned(LOAD_CORE, NGINX, "-p", folder, "-c", config, "-e", "stderr")
    with run_server(command, port, folder / "nginx.log"):
        yield f"http://127.0.0.1:{port}"


def count_requests(url: str) -> int:
    status = httpx.get(f"{url}/status", trust_env=False).text
    return int(status.splitlines()[2].split()[2])
