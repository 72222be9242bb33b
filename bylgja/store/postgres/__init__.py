"""The store on a PostgreSQL server, which several machines share."""
