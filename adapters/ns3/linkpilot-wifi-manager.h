// An ns-3 Wi-Fi station manager that asks linkpilot for each frame's rate, in simulated time.
//
//     wifi.SetRemoteStationManager("ns3::LinkpilotWifiManager");

#pragma once

#include "ns3/traced-value.h"
#include "ns3/wifi-ppdu.h"
#include "ns3/wifi-remote-station-manager.h"

namespace linkpilot
{
class Session;
}

namespace ns3
{

class LinkpilotWifiManager : public WifiRemoteStationManager
{
  public:
    static TypeId GetTypeId();
    void SetupPhy(const Ptr<WifiPhy> phy) override;

  private:
    struct Station;

    void DoDispose() override;
    WifiRemoteStation* DoCreateStation() const override;
    WifiTxVector DoGetDataTxVector(WifiRemoteStation* station, uint16_t allowedWidth) override;
    WifiTxVector DoGetRtsTxVector(WifiRemoteStation* station) override;
    void DoReportRxOk(WifiRemoteStation* station, double rxSnr, WifiMode txMode) override;
    void DoReportDataFailed(WifiRemoteStation* station) override;
    void DoReportDataOk(WifiRemoteStation*, double, WifiMode, double, uint16_t, uint8_t) override;
    void DoReportAmpduTxStatus(WifiRemoteStation* station,
                               uint16_t acked,
                               uint16_t lost,
                               double,
                               double,
                               uint16_t,
                               uint8_t) override;

    // An RTS says nothing of the data rate, and a frame's last failure was already reported.
    void DoReportRtsOk(WifiRemoteStation*, double, WifiMode, double) override {}
    void DoReportRtsFailed(WifiRemoteStation*) override {}
    void DoReportFinalRtsFailed(WifiRemoteStation*) override {}
    void DoReportFinalDataFailed(WifiRemoteStation*) override {}

    void Open(Station& station);
    void Ask(Station& station);
    void NoteTransmission(WifiConstPsduMap psdus, WifiTxVector vector, double powerW);
    void NoteOutcome(Station& station, bool answered, uint32_t acked);
    std::vector<WifiTxVector> SupportedVectors(const Station& station) const;
    WifiModulationClass NewestSharedClass(const Station& station) const;
    WifiTxVector MakeVector(const Station& station,
                            WifiMode mode,
                            uint16_t widthMhz,
                            uint8_t streams) const;

    // The frame that awaits an answer. A PHY sends one at a time.
    struct Transmission
    {
        Mac48Address receiver;
        WifiTxVector vector;
        uint32_t dataFrames; // 0 in a block ack request
        Time sent;
    };

    std::optional<Transmission> m_unanswered;
    std::shared_ptr<linkpilot::Session> m_session;
    TracedValue<uint64_t> m_rateBps;

    std::string m_server;
    double m_maxOutage;
    uint32_t m_frameBytes;
    bool m_useSnr;
};

} // namespace ns3
