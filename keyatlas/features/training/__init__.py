"""Training, the regression gate, rollback, and accuracy evaluation with its report."""
