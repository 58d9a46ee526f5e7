"""The front end for `.sql` files: it parses queries, and resolves them into plans."""
