"""Every request and result that crosses a process boundary."""
