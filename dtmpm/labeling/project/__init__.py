"""A project: a folder that holds a table, a log of its labels, and what was made from them."""
