"""Will a model load, and if not, why? A walk that follows ORT's own steps, which ORT then confirms."""
