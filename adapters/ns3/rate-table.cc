#include "rate-table.h"

#include "ns3/qos-txop.h"
#include "ns3/wifi-mac.h"
#include "ns3/wifi-phy.h"
#include "ns3/wifi-utils.h"

#include <algorithm>
#include <cmath>

using namespace ns3;

namespace linkpilot
{
namespace
{

constexpr uint32_t DELIMITER_BYTES = 4;
constexpr uint32_t BLOCK_ACK_WINDOW = 64; // ns-3's default

// From the end of one PPDU to the start of the next, on an idle medium.
Time
GapBetweenFrames(const WifiPhy& phy, const WifiMac& mac)
{
    const Ptr<Txop> txop = mac.GetQosSupported() ? Ptr<Txop>(mac.GetQosTxop(AC_BE)) : mac.GetTxop();
    const int slots = txop->GetAifsn(0) + txop->GetMinCw(0) / 2;
    return 2 * phy.GetSifs() + phy.GetAckTxTime() + slots * phy.GetSlot();
}

// Preambles and gaps do not shrink as the rate grows, so a fast rate is worth less than it says.
double
GoodputMbps(const WifiTxVector& vector, const WifiPhy& phy, const WifiMac& mac, uint32_t frameBytes)
{
    const auto airtime = [&](uint32_t frames) {
        const uint32_t bytes = frames * (frameBytes + DELIMITER_BYTES);
        return WifiPhy::CalculateTxDuration(bytes, vector, phy.GetPhyBand());
    };
    uint32_t frames = 1;
    if (vector.GetModulationClass() >= WIFI_MOD_CLASS_HT)
    {
        const uint32_t fitting = mac.GetMaxAmpduSize(AC_BE) / (frameBytes + DELIMITER_BYTES);
        frames = std::clamp(fitting, 1U, BLOCK_ACK_WINDOW);
        while (frames > 1 && airtime(frames) > GetPpduMaxTime(vector.GetPreambleType()))
        {
            --frames;
        }
    }
    const Time cycle = airtime(frames) + GapBetweenFrames(phy, mac);
    return 8e-6 * frames * frameBytes / cycle.GetSeconds();
}

// A PHY shows its error model only as the SNR for a bit error rate: ask for one that loses half.
double
ThresholdDb(const WifiTxVector& vector, const WifiPhy& phy, uint32_t frameBytes)
{
    const double snr = phy.CalculateSnr(vector, std::log(2) / (8.0 * frameBytes));
    return RatioToDb(snr) + SpreadingDb(vector.GetChannelWidth(), vector.GetNss());
}

} // namespace

double
SpreadingDb(uint16_t widthMhz, uint8_t streams)
{
    return RatioToDb(streams * widthMhz / 20.0);
}

RateTable::RateTable(const std::vector<WifiTxVector>& vectors,
                     const WifiPhy& phy,
                     const WifiMac& mac,
                     uint32_t frameBytes)
{
    for (const auto& vector : vectors)
    {
        m_arms.push_back({vector,
                          GoodputMbps(vector, phy, mac, frameBytes),
                          ThresholdDb(vector, phy, frameBytes)});
    }
}

v1::Profile
RateTable::ToProfile() const
{
    v1::Profile profile;
    profile.set_contended(true);
    for (const auto& [vector, goodputMbps, thresholdDb] : m_arms)
    {
        profile.add_rates(goodputMbps);
        profile.add_thresholds_db(thresholdDb);
        profile.add_labels(std::to_string(vector.GetChannelWidth()) + " MHz " +
                           std::to_string(vector.GetNss()) + "ss " +
                           vector.GetMode().GetUniqueName());
    }
    return profile;
}

std::optional<uint32_t>
RateTable::ArmOf(const WifiTxVector& vector) const
{
    for (uint32_t arm = 0; arm < m_arms.size(); ++arm)
    {
        const WifiTxVector& own = m_arms[arm].vector;
        if (own.GetMode() == vector.GetMode() && own.GetNss() == vector.GetNss() &&
            own.GetChannelWidth() == vector.GetChannelWidth())
        {
            return arm;
        }
    }
    return std::nullopt;
}

const WifiTxVector&
RateTable::VectorOf(uint32_t arm, uint16_t allowedWidthMhz) const
{
    const Arm& wanted = m_arms.at(arm);
    if (wanted.vector.GetChannelWidth() <= allowedWidthMhz ||
        wanted.vector.GetModulationClass() < WIFI_MOD_CLASS_HT)
    {
        return wanted.vector;
    }
    const Arm* best = &m_arms.front(); // MCS 0 in 20 MHz
    for (const Arm& each : m_arms)
    {
        if (each.vector.GetChannelWidth() <= allowedWidthMhz &&
            each.thresholdDb <= wanted.thresholdDb && each.goodputMbps > best->goodputMbps)
        {
            best = &each;
        }
    }
    return best->vector;
}

} // namespace linkpilot
