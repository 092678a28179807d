"""Sets the downlink MCS of an srsRAN 25.10 gNB through EdgeRIC.

`wire` has the messages. `harq` joins ACKs to grants by `answer_delays`. `mcs_tables` and `csi_rs`
infer what the gNB does not report, and `profiles` matches a profile to a UE's table. `ue` decides
one UE's override, `bridge` follows the cell, and `sockets` runs it over ZeroMQ.
"""
