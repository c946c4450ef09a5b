"""The parametric projection of attempts onto the map. Decisions do not depend on it."""
