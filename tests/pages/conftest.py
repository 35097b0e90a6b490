from tests.pages.browser import browser_flags, page

__all__ = ["browser_flags", "page"]
