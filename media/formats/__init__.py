"""A reader for each format of document. `midrun.media.documents` chooses among them."""
