import re
from contextlib import suppress
from math import inf
from pathlib import Path


def spare_bytes() -> float:
    """What Linux has free for this process, which it would kill for taking more. Other systems swap."""
    spare = inf
    with suppress(OSError, ValueError):
        spare = 1024 * _field(Path("/proc/meminfo"), "MemAvailable:")
        group = Path("/sys/fs/cgroup")  # A container's own limit.
        spare = min(spare, int((group / "memory.max").read_text()) - _field(group / "memory.stat", "anon"))
    return spare


def _field(path: Path, name: str) -> int:
    return int(next(iter(re.findall(rf"^{name}\s+(\d+)", path.read_text(), re.MULTILINE)), ""))
