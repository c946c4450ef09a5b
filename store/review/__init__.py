"""Cases, incidents, reviews and snoozes."""
