"""Models and runs on disk, and the jobs that write and apply them."""
