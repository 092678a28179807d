"""Sets the rates of a Linux Wi-Fi access point through ORCA's remote control daemon.

`wire` has the lines, `rates` makes a profile of the announced rates, `amsdu` times a takeover,
`bridge` follows the stations, and `sockets` runs it over TCP.
"""
