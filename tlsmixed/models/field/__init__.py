"""What predictions along a trace share: their groups, many loggers, and maps."""
