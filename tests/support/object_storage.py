"""A real S3 server of the tests' own, SeaweedFS, and a relay before it that counts and can stop."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .outside import ROOT, require
from .quick import too_slow_for_a_quick_run

KEY, SECRET = "kenflow-test-key", "kenflow-test-s3cret"
HOST = "127.0.0.1"
NO_CLOUD = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": f"http://{HOST}:0",  # no port, for a test that forgets its `endpoint`
    "NO_GCE_CHECK": "true",
}
"""With these, no library looks for credentials or a region anywhere else."""


class Relay:
    """Passes connections on to a port. It stops, as a server would, after `limit` more bytes."""

    def __init__(self, port):
        self._port, self._listener = port, socket.create_server((HOST, 0))
        self.endpoint = f"http://{HOST}:{self._listener.getsockname()[1]}"
        self.bytes, self.limit, self.requests = 0, None, []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection((HOST, self._port))
                for link in (client, server):
                    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pair in ((client, server), (server, client)):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with source, contextlib.suppress(OSError):
            while data := source.recv(2**16):
                self.bytes += len(data)
                if self.limit is not None and self.bytes > self.limit:
                    break
                if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /")):
                    self.requests.append(data.partition(b" HTTP/")[0].decode())
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def reset(self):
        self.bytes, self.limit, self.requests = 0, None, []

    def close(self):
        with self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)


class Server:
    """kenflow is given `relay.endpoint`. The tests' own reads and writes go straight there."""

    def __init__(self, port):
        import pyarrow.fs

        self.relay = Relay(port)
        self.files = pyarrow.fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://{HOST}:{port}",
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )

    def put(self, objects):
        """Takes the content of each `bucket/key`."""

        def write(key):
            with self.files.open_output_stream(key, compression=None) as file:
                file.write(objects[key].encode() if isinstance(objects[key], str) else objects[key])

        with ThreadPoolExecutor(8) as threads:
            list(threads.map(write, objects))

    def get(self, key):
        try:
            with self.files.open_input_file(key) as file:
                return file.read()
        except FileNotFoundError:
            return None

    def signed(self, key, seconds=600):
        from botocore.config import Config
        from botocore.session import Session

        client = Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=self.relay.endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
            config=Config(signature_version="s3v4"),
        )
        where = dict(zip(("Bucket", "Key"), key.split("/", 1), strict=True))
        return client.generate_presigned_url("get_object", where, seconds)


def _free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [own.getsockname()[1] for own in sockets]


@contextlib.contextmanager
def running_server():
    """It has one bucket, `lake`. It holds writes back for its first 15 seconds."""
    too_slow_for_a_quick_run()
    os.environ.update(NO_CLOUD)
    program = shutil.which("weed") or shutil.which("weed", path=ROOT / ".venv/seaweedfs/bin")
    require(program, "SeaweedFS (weed), an S3 server")
    services = [
        f"{own}.port{kind}" for own in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports = dict(zip(services, _free_ports(len(services)), strict=True))
    user = {
        "name": "tests",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    with tempfile.TemporaryDirectory(prefix="kenflow-s3-") as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        command = [program, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3"]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0"]
        command += ["-master.peers=none"]  # or it would wait for an election
        command += [f"-{name}={port}" for name, port in ports.items()]
        log = Path(folder, "log")
        with (
            log.open("w") as out,
            subprocess.Popen(command, cwd=folder, stdout=out, stderr=out) as process,
        ):
            try:
                while not _listens(ports["s3.port"]):
                    assert process.poll() is None, log.read_text()
                    time.sleep(0.05)
                server = Server(ports["s3.port"])
                with contextlib.closing(server.relay):
                    server.files.create_dir("lake")
                    yield server
            finally:
                process.kill()
                for port in ports.values():
                    for left in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                        left.unlink()


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex((HOST, port))
