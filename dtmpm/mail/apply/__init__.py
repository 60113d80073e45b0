"""Act on the verdicts. Nothing outside this package changes a mailbox."""
