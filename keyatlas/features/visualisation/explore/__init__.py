"""The Explore page's data: samples of attempts, their projections, and session features."""
