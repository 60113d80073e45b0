"""Keep a project's guarantee true as rows arrive: the `update` job."""
