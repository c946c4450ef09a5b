"""A self-signed certificate for servers that tests start."""

import subprocess

from tests.support.browser import require_program


def create_certificate(directory):
    """Write a certificate for 127.0.0.1 and its key to `directory`, and return both paths."""
    cert, key = directory / "cert.pem", directory / "key.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", key, "-out", cert]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key
