"""Sets the downlink MCS of an srsRAN 25.10 gNB through EdgeRIC.

`wire` has the messages, `harq` joins ACKs to grants, `bridge` keeps the table of overrides, and
`sockets` runs it over ZeroMQ.
"""
