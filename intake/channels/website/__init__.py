"""The website chat: a script that any page can load, and the routes that it calls."""
