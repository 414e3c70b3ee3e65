"""A real S3 server on loopback: SeaweedFS. `conftest.py` offers it as the `s3` fixture."""

import itertools
import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

BUCKET = "keelmark-tests"
# For each identity: its access key, its secret, and what it may do.
IDENTITIES = {
    "admin": ("test-admin", "admin-secret-for-tests", ["Admin", "Read", "Write", "List"]),
    "writer": ("test-writer", "writer-secret-for-tests", ["Write"]),
    "reader": ("test-reader", "reader-secret-for-tests", ["Read", "List"]),
}

_prefixes = itertools.count()


@dataclass
class S3:
    """A fresh prefix in a running server's bucket."""

    endpoint: str
    prefix: str

    @property
    def url(self):
        return f"s3://{BUCKET}/{self.prefix}"

    def environment(self, identity="admin"):
        key, secret, _ = IDENTITIES[identity]
        return {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}

    def client(self):
        """obstore itself, to see what is stored without the code under test."""
        key, secret, _ = IDENTITIES["admin"]
        return S3Store(
            BUCKET,
            prefix=self.prefix,
            endpoint=self.endpoint,
            access_key_id=key,
            secret_access_key=secret,
            client_options={"allow_http": True, "timeout": timedelta(seconds=30)},
            retry_config={"max_retries": 0},
        )

    def objects(self):
        client = self.client()
        return {each["path"]: bytes(client.get(each["path"]).bytes()) for each in client.list().collect()}


def fresh_prefix(endpoint):
    return S3(endpoint, f"test-{next(_prefixes)}")


def _free_ports(count):
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def seaweed(folder):
    """Run the server with its files in `folder`, and give its endpoint once it takes writes."""
    weed = shutil.which("weed")
    assert weed, "SeaweedFS is not on PATH: run scripts/install-test-programs"
    identities = [
        {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for name, (key, secret, actions) in IDENTITIES.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    flags = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(flags, _free_ports(len(flags)), strict=True))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=16", "-volume.max=64", "-volume.minFreeSpace=0"),
        *("-master.electionTimeout=1s", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"{flag}={port}" for flag, port in ports.items()),
    ]
    log = folder / "weed.log"
    with log.open("wb") as output:
        environment = {"HOME": str(folder), "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        endpoint = f"http://127.0.0.1:{ports['-s3.port']}"
        deadline = time.monotonic() + 120
        while not _takes_writes(endpoint):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        yield endpoint
    finally:
        server.kill()  # asked politely it lingers for seconds, and its data is not wanted
        server.wait()
        for flag, port in ports.items():
            Path(f"/tmp/seaweedfs-{flag[1:].split('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


def _takes_writes(endpoint):
    """An admin's first write makes the bucket. The second stalls until the server is some 15 seconds old."""
    try:
        for key in ("first", "second"):
            S3(endpoint, "ready").client().put(key, b"probe")
    except (BaseError, OSError):
        return False
    return True
