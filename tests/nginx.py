"""nginx with the project's configuration, in front of server processes."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.harness import PROJECT_ROOT, find_free_port, skip_or_fail, wait_until


@contextmanager
def run_nginx(replicas, directory, *, use_tls=False):
    """Yield the URL of nginx, run with deploy/nginx.conf in front of `replicas`."""
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or skip_or_fail("nginx")
    port = find_free_port()
    listen = f"listen 127.0.0.1:{port}"
    if use_tls:
        # The change that docs/operations.md describes.
        certificate_path, key_path = _create_certificate(directory)
        listen += f" ssl; ssl_certificate {certificate_path}; ssl_certificate_key {key_path}"
    site = (PROJECT_ROOT / "deploy/nginx.conf").read_text().replace("listen 8000", listen)
    for number, replica in enumerate(replicas, start=1):
        site = site.replace(f"replica-{number}:8000", f"127.0.0.1:{replica.port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = " ".join(f"{kind}_temp_path {directory};" for kind in kinds)
    main = f"daemon off; master_process off; pid {directory}/pid; events {{}}"
    (directory / "nginx.conf").write_text(f"{main} http {{ {paths} {site} }}")
    with subprocess.Popen([nginx, "-e", "stderr", "-c", directory / "nginx.conf"]) as process:

        def is_listening():
            assert process.poll() is None, f"nginx exited with status {process.returncode}"
            with socket.socket() as connection:
                return connection.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(is_listening)
            yield f"{'https' if use_tls else 'http'}://127.0.0.1:{port}"
        finally:
            process.terminate()


def _create_certificate(directory):
    """Write a self-signed certificate and its key to `directory`, and return their paths."""
    openssl = shutil.which("openssl") or skip_or_fail("openssl")
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    options = ["-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    command = [openssl, "req", *options, "-out", certificate_path, "-keyout", key_path]
    subprocess.run(command, check=True, capture_output=True)
    return certificate_path, key_path
