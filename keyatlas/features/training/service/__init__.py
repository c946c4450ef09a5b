"""Role-checked operations on models and assessments."""
