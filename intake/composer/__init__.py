"""Writing as a customer in a browser: the box that a site's chat and the playground share, and what it posts."""
