"""Work with a person's labels: which rows to ask about, and what the answers prove."""
