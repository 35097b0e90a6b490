"""How much a stranger may ask for. Each process counts for itself."""

import time
from ipaddress import ip_address, ip_network

from cachetools import LRUCache

VISITORS_PER_NETWORK = 5
"""A stranger can become a new visitor at will, so their network has a limit too. An office shares one."""
REMEMBERED = 100_000


class Allowance:
    """A minute's worth may be spent at once, and comes back evenly."""

    def __init__(self, per_minute: int) -> None:
        self._seconds_each = 60 / per_minute
        self._repaid_at: LRUCache[str, float] = LRUCache(REMEMBERED)

    def spend(self, visitor: str, host: str | None, amount: float = 1) -> float:
        """Returns 0, or the seconds to wait, having spent nothing. A large amount is paid off afterwards."""
        now, prices = time.monotonic(), {visitor: self._seconds_each}
        if host is not None:
            prices[f"network {_network_of(host)}"] = self._seconds_each / VISITORS_PER_NETWORK
        owed = {key: max(self._repaid_at.get(key, now) - now, 0) for key in prices}
        if (wait := max(owed[key] + price for key, price in prices.items()) - 60) > 0:
            return wait
        for key, price in prices.items():
            self._repaid_at[key] = now + owed[key] + price * amount
        return 0


def _network_of(host: str) -> str:
    """One IPv6 subscriber has a whole block of addresses."""
    try:
        address = ip_address(host)
    except ValueError:
        return host
    if address.version == 4:
        return host
    return str(address.ipv4_mapped or ip_network((address, 64), strict=False))
