"""The transports that deliver events to a destination."""
