"""A shop's site on another origin, with the chat on it."""

import time

import jwt
from aiohttp import web

from tests.fakes.server import Server

SECRET = "a-secret-that-the-site-shares-with-midrun"
HOSTILE_STYLES = """
html { font-size: 40px; direction: rtl }
body *, midrun-chat { color: red !important; letter-spacing: 9px !important; display: none !important }
button, textarea, dialog, svg { display: none !important }
"""


def signed(customer="42", secret=SECRET, lasts=600, **claims):
    return jwt.encode({"sub": customer, "exp": int(time.time() + lasts), **claims}, secret, "HS256")


class Shop(Server):
    """Its policy allows the chat no more than the docs ask for."""

    chat_url = ""
    html = None

    async def handle(self, request):
        if self.html:
            return web.Response(text=self.html, content_type="text/html")
        if request.path == "/site.css":
            return web.Response(text=HOSTILE_STYLES, content_type="text/css")
        customer = f' data-customer="{request.query["customer"]}"' if "customer" in request.query else ""
        html = f"""<!doctype html><meta name="viewport" content="width=device-width"><title>Shop</title>
                   <link rel="stylesheet" href="/site.css">
                   <script src="{self.chat_url}/widget.js"{customer} async></script>"""
        policy = (
            f"default-src 'self'; script-src {self.chat_url}/; connect-src {self.chat_url}/; img-src 'self' blob:; "
            "media-src blob:; require-trusted-types-for 'script'"
        )
        return web.Response(text=html, content_type="text/html", headers={"Content-Security-Policy": policy})
