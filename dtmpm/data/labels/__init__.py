"""Labels, whether from a column, a file or an array: how they are spelt, and which rows they mean."""
