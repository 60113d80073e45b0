"""Every input as a dataset with labels. Readers and stores lie beneath."""
