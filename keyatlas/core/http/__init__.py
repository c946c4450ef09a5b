"""What a feature's HTTP routes need: the caller, the server's context and page templates."""
