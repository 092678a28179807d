// A station's rates as linkpilot's arms, valued and placed by the simulation's own PHY and MAC.

#pragma once

#include "linkpilot/v1/admin.pb.h"

#include "ns3/wifi-tx-vector.h"

#include <optional>
#include <vector>

namespace ns3
{
class WifiMac;
class WifiPhy;
} // namespace ns3

namespace linkpilot
{

// The dB to add to an SNR at this width and stream count, to get that of one stream in 20 MHz.
double SpreadingDb(uint16_t widthMhz, uint8_t streams);

class RateTable
{
  public:
    RateTable(const std::vector<ns3::WifiTxVector>& vectors,
              const ns3::WifiPhy& phy,
              const ns3::WifiMac& mac,
              uint32_t frameBytes);

    // It has no name or target yet.
    v1::Profile ToProfile() const;
    std::optional<uint32_t> ArmOf(const ns3::WifiTxVector& vector) const;
    // The arm's vector or, if that is too wide, the fastest that fits and is at least as robust.
    const ns3::WifiTxVector& VectorOf(uint32_t arm, uint16_t allowedWidthMhz) const;

  private:
    struct Arm
    {
        ns3::WifiTxVector vector;
        double goodputMbps; // with nothing lost
        double thresholdDb;
    };

    std::vector<Arm> m_arms;
};

} // namespace linkpilot
