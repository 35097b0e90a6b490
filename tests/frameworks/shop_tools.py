"""The shop's tools, marked for the built-in loop and for a plain function."""

from functools import wraps

import midrun
from tests.frameworks import shop


def marked(function, **options):
    return midrun.tool(**options)(wraps(function)(lambda **arguments: function(**arguments)))


lookup = marked(shop.lookup, read_only=True)
invoice = marked(shop.invoice, read_only=True)
cancel = marked(shop.cancel, test_result="Cancelled, in a test.")
refund = marked(shop.refund, approve=lambda order: order != "1")
