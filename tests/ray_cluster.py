"""A real Ray cluster in a network namespace with no route out, since Ray by itself reaches for the internet."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ADDRESS = "192.0.2.1:6379"
CLIENT_ADDRESS = "ray://127.0.0.1:10001"
NETWORK = "ip link set lo up && ip addr add 192.0.2.1/24 dev lo && echo ready && exec sleep infinity"
IS_POSSIBLE = sys.platform == "linux" and os.geteuid() == 0 and all(map(shutil.which, ("ip", "unshare", "nsenter")))


class RayCluster:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))  # short, for the paths of sockets
        self.environment = os.environ | {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": str(self.folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        self.holder = psutil.Popen(["unshare", "-n", "sh", "-c", NETWORK], stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"ready\n"
        self.holder.stdout.close()
        self.prefix = ["nsenter", "-t", str(self.holder.pid), "-n"]
        self.nodes = {}

    def add(self, name, *options, hidden=None, **variables):
        """A node of one CPU with a host name of its own. It sees an empty folder in place of `hidden`."""
        number = len(self.nodes) + 1
        role = f"--address={ADDRESS}" if self.nodes else "--head --include-dashboard=false --no-monitor"
        start = (
            f"-m ray.scripts.scripts start --block {role} --node-ip-address=192.0.2.{number} --num-cpus=1 "
            f"--object-store-memory=100000000 --include-log-monitor=false --dashboard-agent-listen-port=0 "
            f"--min-worker-port={20000 + 1000 * number} --max-worker-port={20999 + 1000 * number}"
        )
        hide = f"mount -t tmpfs none {shlex.quote(str(hidden))} &&" if hidden else ""
        command = f"hostname {name} && {hide} exec {shlex.join([sys.executable, *start.split(), *options])}"
        log = self.folder / f"{name}.log"
        with open(log, "wb") as output:
            self.nodes[name] = node = psutil.Popen(
                [*self.prefix, "unshare", "-mu", "sh", "-c", command],
                cwd=self.folder,
                env=self.environment | {"PYTHONUNBUFFERED": "1"} | variables,
                stdout=output,
                stderr=output,
            )
        deadline = time.monotonic() + 120
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def kill(self, name):
        """As a power cut would: no process gets to see another end."""
        node = self.nodes[name]
        processes = [node, *node.children(recursive=True)] if node.poll() is None else []
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    action(process)
        node.wait()

    def close(self):
        for name in self.nodes:
            self.kill(name)
        self.holder.kill()
        self.holder.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
