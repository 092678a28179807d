"""What both papers' policies need to run without end on ACK/NACK from a channel that moves."""
