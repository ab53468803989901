"""Knowledge bases that need files, models or an index."""
