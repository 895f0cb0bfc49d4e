"""Files, the cache, processes, hardware, messages and rendering."""
