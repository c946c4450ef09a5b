"""Per-application policies: editing them, and previewing their effect."""
