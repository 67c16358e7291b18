"""Time and memory beside the peers, in one run on equal threads."""
