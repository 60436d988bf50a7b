"""Where a cluster's console and API are. The cluster itself says so, and is not trusted."""

from urllib.parse import urlparse

CONSOLE_CLAIM = "consoleurl.cluster.open-cluster-management.io"
API_CLAIM = "apiserverurl.openshift.io"
MAX_ADDRESS_CHARS = 512


def first_address(*urls: str | None) -> str | None:
    """The first that is a URL, without its credentials, parameters, query and fragment."""
    return next(filter(None, (_address(url.strip()) for url in urls if url)), None)


def _address(url: str) -> str | None:
    # Browsers read a backslash as a slash, and would find another host than we do.
    if not url.isprintable() or " " in url or "\\" in url:
        return None
    try:
        parts = urlparse(url)
        has_server = parts.scheme and parts.hostname and parts.port != 0
    except ValueError:
        return None
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    # A password with a slash in it ends up in the path. A URL that is cut short is a wrong one.
    is_fit = has_server and "@" not in parts.path and len(address) <= MAX_ADDRESS_CHARS
    return address if is_fit else None
