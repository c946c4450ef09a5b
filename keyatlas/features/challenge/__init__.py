"""The hosted typing challenge: for reverse proxies (forward auth), and for API clients."""
