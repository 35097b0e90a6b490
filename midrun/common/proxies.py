"""The proxy variables are honoured, but never for this machine, which a proxy could not reach."""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies

SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_exceptions(url: str) -> dict[str, None]:
    """The `mounts` of an HTTP client that talks to `url`."""
    host = urlsplit(url).hostname or ""
    is_local = host == "localhost" or host.endswith(".localhost")
    with suppress(ValueError):
        is_local = ip_address(host).is_loopback or ip_address(host).is_unspecified
    return {f"all://[{host}]" if ":" in host else f"all://{host}": None} if is_local else {}


def unusable_proxy() -> str | None:
    """The name of a proxy variable that the HTTP clients would refuse."""
    for kind, url in getproxies().items():
        if kind in ("http", "https", "all") and "://" in url and url.partition("://")[0].lower() not in SCHEMES:
            return f"{kind.upper()}_PROXY"
    return None
