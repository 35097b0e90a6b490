"""Routes that the pages of other sites may call."""

from collections.abc import Collection

from fastapi import APIRouter


class OpenRouter(APIRouter):
    """The server refuses other origins everywhere but under these paths. So no route here may trust a cookie."""

    def __init__(self, paths: Collection[str], origins: Collection[str]) -> None:
        super().__init__(include_in_schema=False)
        self.paths = paths
        self.origins = origins

    def covers(self, path: str) -> bool:
        return any(path == each or path.startswith(f"{each}/") for each in self.paths)
