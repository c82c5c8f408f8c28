"""A private certificate authority."""

import itertools
import ssl
import subprocess

EC = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
RSA = ("-newkey", "rsa:2048")


def openssl(*arguments):
    return subprocess.run(["openssl", *arguments], capture_output=True, check=True).stdout


class Authority:
    """Signs through an intermediate, so a client trusts only a server that sends its chain."""

    def __init__(self, directory):
        self._directory = directory
        self._numbers = itertools.count()
        self.root = self._make("root")
        self._intermediate = self._make("intermediate", "-CA", self.root)

    def issue(self, name="server", kind=EC):
        """Returns the text of a chain and of its key, for localhost and the loopback addresses."""
        path = self._make(
            name, "-CA", self._intermediate, "-addext", "basicConstraints=CA:false",
            "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1,IP:::1", kind=kind,
        )
        chain = openssl("x509", "-in", path) + openssl("x509", "-in", self._intermediate)
        return chain.decode(), openssl("pkey", "-in", path).decode()

    def client(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.root)
        return context

    def _make(self, name, *arguments, kind=EC):
        """One file with both the key and the certificate."""
        path = self._directory / f"{name}-{next(self._numbers)}.pem"
        path.write_bytes(openssl(
            "req", "-x509", *kind, "-nodes", "-keyout", "-", "-subj", f"/CN={name}", *arguments))
        return path


def tls_files(sandbox, chain, key):
    """Writes the two files, and returns the settings that name them."""
    paths = {f"server.tls_{name}": sandbox.directory / f"{name}.pem" for name in ("cert", "key")}
    for path, text in zip(paths.values(), (chain, key)):
        path.write_text(text)
    return paths
