"""A docs file: what a vendor writes about their ops, and a binary cannot say."""
