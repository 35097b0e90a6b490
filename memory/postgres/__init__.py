"""The store on PostgreSQL, for several processes. It needs the `postgres` extra."""
