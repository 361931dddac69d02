"""What each machine's instructions spell. `host` chooses the patterns for this process."""
