#include "linkpilot-wifi-manager.h"

#include "rate-table.h"
#include "session.h"

#include "ns3/boolean.h"
#include "ns3/double.h"
#include "ns3/simulator.h"
#include "ns3/string.h"
#include "ns3/uinteger.h"
#include "ns3/wifi-mac.h"
#include "ns3/wifi-phy.h"
#include "ns3/wifi-psdu.h"

#include <utility>

namespace ns3
{

NS_OBJECT_ENSURE_REGISTERED(LinkpilotWifiManager);

struct LinkpilotWifiManager::Station : WifiRemoteStation
{
    std::optional<linkpilot::RateTable> rates; // from the first data frame on
    std::string profile;
    uint64_t link{0};
    uint32_t arm{0};
    Time decided{Time::Min()};
    bool requestLost{false}; // its last frame was a block ack request that got no answer
    linkpilot::v1::StepRequest feedback; // travels with the next request
};

TypeId
LinkpilotWifiManager::GetTypeId()
{
    static TypeId id =
        TypeId("ns3::LinkpilotWifiManager")
            .SetParent<WifiRemoteStationManager>()
            .SetGroupName("Wifi")
            .AddConstructor<LinkpilotWifiManager>()
            .AddAttribute("Server",
                          "Where linkpilot serves: HOST:PORT or unix:PATH",
                          StringValue("127.0.0.1:50051"),
                          MakeStringAccessor(&LinkpilotWifiManager::m_server),
                          MakeStringChecker())
            .AddAttribute("MaxOutage",
                          "The share of transmissions that may fail. The default all but lifts the "
                          "cap, as the MAC retries what is lost",
                          DoubleValue(0.5),
                          MakeDoubleAccessor(&LinkpilotWifiManager::m_maxOutage),
                          MakeDoubleChecker<double>(0, 1))
            .AddAttribute("FrameBytes",
                          "The usual size of a data frame, by which rates are valued",
                          UintegerValue(1500),
                          MakeUintegerAccessor(&LinkpilotWifiManager::m_frameBytes),
                          MakeUintegerChecker<uint32_t>(32, 11454))
            .AddAttribute("UseSnr",
                          "Report the SNR at which the station's ACKs and beacons arrive",
                          BooleanValue(true),
                          MakeBooleanAccessor(&LinkpilotWifiManager::m_useSnr),
                          MakeBooleanChecker())
            .AddTraceSource("Rate",
                            "The PHY rate last chosen, in bit/s",
                            MakeTraceSourceAccessor(&LinkpilotWifiManager::m_rateBps),
                            "ns3::TracedValueCallback::Uint64");
    return id;
}

void
LinkpilotWifiManager::SetupPhy(const Ptr<WifiPhy> phy)
{
    WifiRemoteStationManager::SetupPhy(phy);
    // ns-3 reports failures of frames that it never sent, and a missed block ack up to three
    // times, all without a rate. Only the PHY knows what went out.
    phy->TraceConnectWithoutContext("PhyTxPsduBegin",
                                    MakeCallback(&LinkpilotWifiManager::NoteTransmission, this));
}

void
LinkpilotWifiManager::DoDispose()
{
    m_session.reset();
    WifiRemoteStationManager::DoDispose();
}

WifiRemoteStation*
LinkpilotWifiManager::DoCreateStation() const
{
    return new Station;
}

WifiTxVector
LinkpilotWifiManager::DoGetDataTxVector(WifiRemoteStation* remote, uint16_t allowedWidth)
{
    auto& station = static_cast<Station&>(*remote);
    // The MAC is about to repeat that request, at a rate that it derives from this one. Nothing is
    // learnt until it gets through, so give it the best chance.
    if (station.requestLost)
    {
        return station.rates->VectorOf(0, allowedWidth);
    }
    try
    {
        if (!station.rates)
        {
            Open(station);
        }
        if (station.decided != Simulator::Now()) // the MAC asks several times for one frame
        {
            Ask(station);
        }
    }
    catch (const linkpilot::Error& error) // carrying on would give results that mean nothing
    {
        NS_FATAL_ERROR(error.what());
    }
    const WifiTxVector& vector = station.rates->VectorOf(station.arm, allowedWidth);
    m_rateBps = vector.GetMode().GetDataRate(vector);
    return vector;
}

WifiTxVector
LinkpilotWifiManager::DoGetRtsTxVector(WifiRemoteStation* remote)
{
    const WifiMode mode =
        GetUseNonErpProtection() ? GetNonErpSupported(remote, 0) : GetSupported(remote, 0);
    return MakeVector(static_cast<Station&>(*remote), mode, GetPhy()->GetChannelWidth(), 1);
}

void
LinkpilotWifiManager::Open(Station& station)
{
    station.rates.emplace(SupportedVectors(station), *GetPhy(), *GetMac(), m_frameBytes);
    linkpilot::v1::Profile profile = station.rates->ToProfile();
    profile.set_max_outage(m_maxOutage);
    profile.set_seed(0);
    m_session = linkpilot::Session::With(m_server);
    station.profile = m_session->Register(profile);
    station.link = m_session->NewLink();
}

void
LinkpilotWifiManager::Ask(Station& station)
{
    auto request = std::exchange(station.feedback, {});
    request.set_profile(station.profile);
    request.add_links(station.link);
    request.set_time_s(Simulator::Now().GetSeconds());
    const auto response = m_session->Step(std::move(request));
    if (response.rejected_size() > 0)
    {
        throw linkpilot::Error("linkpilot refused feedback: " + response.rejected(0).reason());
    }
    station.arm = response.arms(0);
    station.decided = Simulator::Now();
}

void
LinkpilotWifiManager::NoteTransmission(WifiConstPsduMap psdus, WifiTxVector vector, double)
{
    NS_ABORT_MSG_IF(vector.IsMu(), "LinkpilotWifiManager does not support OFDMA or MU-MIMO");
    const WifiPsdu& psdu = *psdus.begin()->second;
    const WifiMacHeader& header = psdu.GetHeader(0);
    m_unanswered.reset();
    if (header.HasData() || header.IsBlockAckReq())
    {
        const uint32_t dataFrames = header.HasData() ? psdu.GetNMpdus() : 0;
        m_unanswered = {header.GetAddr1(), vector, dataFrames, Simulator::Now()};
    }
}

void
LinkpilotWifiManager::DoReportDataFailed(WifiRemoteStation* remote)
{
    NoteOutcome(static_cast<Station&>(*remote), false, 0);
}

void
LinkpilotWifiManager::DoReportDataOk(WifiRemoteStation* remote,
                                     double,
                                     WifiMode,
                                     double,
                                     uint16_t,
                                     uint8_t)
{
    NoteOutcome(static_cast<Station&>(*remote), true, 1);
}

void
LinkpilotWifiManager::DoReportAmpduTxStatus(WifiRemoteStation* remote,
                                            uint16_t acked,
                                            uint16_t,
                                            double,
                                            double,
                                            uint16_t,
                                            uint8_t)
{
    NoteOutcome(static_cast<Station&>(*remote), true, acked);
}

void
LinkpilotWifiManager::NoteOutcome(Station& station, bool answered, uint32_t acked)
{
    if (!station.rates || !m_unanswered || m_unanswered->receiver != GetAddress(&station))
    {
        return;
    }
    const Transmission frame = *std::exchange(m_unanswered, std::nullopt);
    // A block ack request goes at a control rate, and its answer is of frames already counted.
    station.requestLost = frame.dataFrames == 0 && !answered;
    const auto arm = station.rates->ArmOf(frame.vector);
    if (frame.dataFrames == 0 || !arm)
    {
        return;
    }
    acked = std::min(acked, frame.dataFrames);
    auto* outcomes = station.feedback.mutable_outcomes();
    outcomes->add_link(station.link);
    outcomes->add_arm(*arm);
    outcomes->add_acks(acked);
    outcomes->add_nacks(frame.dataFrames - acked);
    outcomes->add_time_s(frame.sent.GetSeconds());
    outcomes->add_kind(frame.dataFrames > 1 ? linkpilot::v1::KIND_AGGREGATE
                                            : linkpilot::v1::KIND_UNSPECIFIED);
}

// This is the SNR at this end, which real hardware has too. The SNR at the far end, which ns-3
// passes to its Ideal manager outside the protocol, is never used.
void
LinkpilotWifiManager::DoReportRxOk(WifiRemoteStation* remote, double rxSnr, WifiMode txMode)
{
    auto& station = static_cast<Station&>(*remote);
    // Only before HT does the mode tell the width and streams that the SNR refers to.
    if (!m_useSnr || !station.rates || txMode.GetModulationClass() >= WIFI_MOD_CLASS_HT)
    {
        return;
    }
    const uint16_t widthMhz = GetChannelWidthForTransmission(txMode, GetPhy()->GetChannelWidth());
    auto* newest = station.feedback.mutable_measurements();
    newest->Clear();
    newest->add_link(station.link);
    newest->add_snr_db(RatioToDb(rxSnr) + linkpilot::SpreadingDb(widthMhz, 1));
    newest->add_time_s(Simulator::Now().GetSeconds());
}

std::vector<WifiTxVector>
LinkpilotWifiManager::SupportedVectors(const Station& station) const
{
    std::vector<WifiTxVector> vectors;
    const uint16_t widestMhz = std::min(GetChannelWidth(&station), GetPhy()->GetChannelWidth());
    const WifiModulationClass shared = NewestSharedClass(station);
    if (shared < WIFI_MOD_CLASS_HT)
    {
        for (uint8_t index = 0; index < GetNSupported(&station); ++index)
        {
            vectors.push_back(MakeVector(station, GetSupported(&station, index), widestMhz, 1));
        }
        return vectors;
    }
    const uint8_t mostStreams =
        std::min(GetMaxNumberOfTransmitStreams(), GetNumberOfSupportedStreams(&station));
    for (uint16_t widthMhz = 20; widthMhz <= widestMhz; widthMhz *= 2)
    {
        for (uint8_t streams = 1; streams <= mostStreams; ++streams)
        {
            for (uint8_t index = 0; index < GetNMcsSupported(&station); ++index)
            {
                const WifiMode mcs = GetMcsSupported(&station, index);
                // HT numbers its MCS across streams, eight to each.
                const bool fits =
                    shared != WIFI_MOD_CLASS_HT || mcs.GetMcsValue() / 8 + 1 == streams;
                if (mcs.GetModulationClass() == shared && fits && mcs.IsAllowed(widthMhz, streams))
                {
                    vectors.push_back(MakeVector(station, mcs, widthMhz, streams));
                }
            }
        }
    }
    return vectors;
}

WifiModulationClass
LinkpilotWifiManager::NewestSharedClass(const Station& station) const
{
    if (GetHeSupported() && GetHeSupported(&station))
    {
        return WIFI_MOD_CLASS_HE;
    }
    if (GetVhtSupported() && GetVhtSupported(&station))
    {
        return WIFI_MOD_CLASS_VHT;
    }
    return GetHtSupported() && GetHtSupported(&station) ? WIFI_MOD_CLASS_HT : WIFI_MOD_CLASS_OFDM;
}

WifiTxVector
LinkpilotWifiManager::MakeVector(const Station& station,
                                 WifiMode mode,
                                 uint16_t widthMhz,
                                 uint8_t streams) const
{
    const WifiModulationClass modulation = mode.GetModulationClass();
    const bool shortGuard =
        GetShortGuardIntervalSupported() && GetShortGuardIntervalSupported(&station);
    const uint16_t heGuardNs = std::max(GetGuardInterval(), GetGuardInterval(&station));
    const bool ldpc =
        modulation >= WIFI_MOD_CLASS_HT && UseLdpcForDestination(GetAddress(&station));
    return WifiTxVector(mode,
                        GetDefaultTxPowerLevel(),
                        GetPreambleForTransmission(modulation, GetShortPreambleEnabled()),
                        ConvertGuardIntervalToNanoSeconds(mode, shortGuard, NanoSeconds(heGuardNs)),
                        GetNumberOfAntennas(),
                        streams,
                        0, // extension streams
                        GetChannelWidthForTransmission(mode, widthMhz),
                        GetAggregation(&station),
                        false, // STBC
                        ldpc);
}

} // namespace ns3
