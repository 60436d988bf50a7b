"""How every HTTPS client of ours verifies a server: as kubectl does, on any Python."""

import ssl
from pathlib import Path


def client_context(
    ca_file: Path | str | None = None, *, ca_pem: str | None = None
) -> ssl.SSLContext:
    """Verifies the chain and the host name. With no authority given, the system's are trusted."""
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_pem)
    # Python 3.13 began to refuse certificates that lack a key usage or key identifiers.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # A chain may end at any trusted certificate, such as an intermediate, and not only at a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    return context
