"""RA-KLinf-LCB on losses that the caller reports, such as latency."""
