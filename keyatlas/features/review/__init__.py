"""Groups suspicious attempts into cases and incidents, and records staff reviews of them."""
