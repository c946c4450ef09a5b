"""Role-checked operations on the queue, reviews, snoozes and search."""
