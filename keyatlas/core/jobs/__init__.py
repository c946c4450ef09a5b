"""Long-running work: the job runner, worker processes and their message protocol."""
