"""The search engine, its HTTP server and its page."""
