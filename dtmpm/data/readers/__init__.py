"""Tables as people save them, read as batches of rows."""
