"""Rules: what `verify`, `diff`, `check` and `placement` find. `catalogue` lists their records."""
