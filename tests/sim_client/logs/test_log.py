from datetime import datetime, timedelta

import numpy as np
import pytest

from linkpilot.api import InvalidError
from linkpilot.sim_client.logs import table
from linkpilot.sim_client.logs.columns import Hints
from linkpilot.sim_client.logs.log import read_log

TIMES_S = [row / 2 for row in range(40)]
SNRS_DB = [(row * 7 % 23 - 5) / 2 for row in range(40)]
ROWS = [f"{time_s:g},{snr_db:g}" for time_s, snr_db in zip(TIMES_S, SNRS_DB, strict=True)]
CLEAN = "time_s,snr_db\n" + "\n".join(ROWS) + "\n"
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, name="log.csv", **hints):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        with read_log(path, Hints(**hints)) as log:
            time_s, values = log.between(0, np.inf)
            return time_s.tolist(), values.tolist(), log.facts

    return read


def timed(header, write_time):
    rows = [f"{write_time(t)};{snr_db}" for t, snr_db in zip(TIMES_S, SNRS_DB, strict=True)]
    return "\n".join([f"{header};SNR", *rows])


def dated(form, start=datetime(2024, 3, 1, 23, 59, 50)):
    def write(time_s):
        return (start + timedelta(seconds=time_s)).strftime(form).replace(".000000", "")

    return timed("Timestamp", write)


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CONTINENTAL,
    "tabs and decimal commas": CONTINENTAL.replace(";", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title in a Windows code page": ("Messfahrt Köln, SNR\n\n" + CLEAN).encode("cp1252"),
    "a date for a title": "2024-01-31,\n" + CLEAN,
    "numpy's header": "# " + CLEAN.replace(",", " "),
    "a header again halfway": CLEAN.replace("\n9,", "\ntime_s,snr_db\n9,"),
    "a padded title": "Drive 3;\n;\n" + CONTINENTAL,
    "details above": "Exported,2024-01-31\nRows,40\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,\n  \n"),
    "names as words": CLEAN.replace("time_s,snr_db", " TIME (s) ,DL-SINR [dB]"),
    "quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "typographic minus": CLEAN.replace("-", "−"),
    "repeated times": "time_s,snr_db\n" + "".join(f"{row}\n{row}\n" for row in ROWS),
    "dashes": CLEAN.replace("\n3,", "\n2.7,-\n2.8,n/a\n3,"),
    "milliseconds": timed("time_ms", lambda time_s: 1000 * time_s),
    "a row of units": timed("time", lambda time_s: 1000 * time_s).replace(
        "\n", "\nms;dB;km/h\n", 1
    ),
    "Unix seconds": timed("timestamp", lambda time_s: 1.7e9 + 0.1 + time_s),
    "Unix nanoseconds": timed("timestamp", lambda time_s: int(1.7e18 + 1e9 * time_s)),
    "ISO dates": dated("%Y-%m-%dT%H:%M:%S.%f+02:00"),
    "day first": dated("%d.%m.%Y %H:%M:%S,%f"),
    "day first with slashes": dated("%d/%m/%Y %H:%M:%S.%f"),
    "month first": dated("%m/%d/%Y %I:%M:%S.%f %p"),
    "G-NetTrack": dated("%Y.%m.%d_%H.%M.%S.%f"),
    "times of day": dated("%H:%M:%S.%f", datetime(2024, 3, 1, 9, 59, 50)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(read, form):
    time_s, values, facts = read(FORMS[form])
    assert (time_s, values) == (TIMES_S, [[snr_db] for snr_db in SNRS_DB])
    assert (facts.signal, facts.period_s, facts.gaps, facts.jumps_back) == ("snr", 0.5, 0, 0)


def test_one_column_with_decimal_commas(read):
    _, values, _ = read("SNR\n12,5\n-3\n7,25\n", period_s=1)
    assert values == [[12.5], [-3], [7.25]]


def test_skipped_rows_are_counted_by_reason(read):
    dirty = "1.6,-\n1.7,#DIV/0!\n1.8,2147483647\n1.9,4,4\n1.5,9\n,3\n"
    time_s, _, facts = read(CLEAN.replace("\n2,", f"\n{dirty}2,"))
    assert time_s == TIMES_S
    assert +facts.skipped == {
        "with no value": 2,
        "unreadable": 1,
        "out of range": 1,
        "with more cells than the table has columns": 1,
        "with a repeated time": 1,
    }


def test_gaps_and_jumps_back_are_cut_out_and_counted(read):
    times_s = [0, 1, 2, 3, 5, 6, 7, 3607, 3608, 3609, 0, 1, 2, 3]
    time_s, _, facts = read("time_s,cqi\n" + "".join(f"{each},7\n" for each in times_s))
    assert time_s == [0, 1, 2, 3, *range(5, 15)]
    assert (facts.gaps, facts.gaps_s, facts.jumps_back, facts.longest_step_s) == (1, 3600, 1, 2)


def test_the_size_of_a_chunk_changes_nothing(read, monkeypatch):
    times_s = np.cumsum(
        np.random.default_rng(0).choice(
            [0, 1, 1, 1, 1, 2, 90], 900, p=[0.3, 0.2, 0.2, 0.1, 0.1, 0.08, 0.02]
        )
    )
    text = "time_s,cqi\n" + "".join(f"{each},{each % 17}\n" for each in times_s)
    whole = read(text)
    monkeypatch.setattr(table, "_CHUNK_CELLS", 200)
    assert read(text) == whole


def test_a_phones_log_gives_its_snr_unless_asked_for_cqi(read):
    text = "Timestamp,RSRP,SNR,CQI,PINGAVG\n" + "".join(
        f"2020.02.14_12.58.{second},-98,4.5,10,-\n" for second in range(10, 20)
    )
    assert read(text)[1][0] == [4.5]
    assert read(text, signal="cqi")[1][0] == read(text, columns=["cqi"])[1][0] == [10]


def test_columns_of_a_headerless_file_go_by_number(read):
    text = "0.00,,-109,3\n1.01,,-114,7\n2.01,,-114,nan\n3.01,,-120,-4\n"
    time_s, values, _ = read(text, signal="snr", columns=["4"], time_column="1")
    assert (time_s, values) == ([0, 1.01, 3.01], [[3], [7], [-4]])


def test_a_bad_cell_does_not_make_the_first_row_a_header(read):
    text = "#REF!,1,3\n1,1,7\n2,1,8\n"
    time_s, values, facts = read(text, signal="snr", columns=["3"], time_column="1")
    assert (time_s, values, +facts.skipped) == ([0, 1], [[7], [8]], {"unreadable": 1})


@pytest.mark.parametrize("text", ["10\r\n9\r\n", "10,\n9,\n", "Robot run\n\n10\n9\n"])
def test_a_bare_column_needs_only_its_signal_and_period(read, text):
    assert read(text, signal="cqi", period_s=0.001)[:2] == ([0, 0.001], [[10], [9]])


def test_beams_are_put_in_order_and_may_go_unheard(read):
    _, values, facts = read("beam_10,time_s,beam_2\n5,0,\n,1,\n6,2,7\n")
    assert facts.columns == ["beam_2", "beam_10"]
    np.testing.assert_array_equal(values, [[np.nan, 5], [7, 6]])


def test_packets_may_share_a_time(read):
    _, values, _ = read("time_s,rate_mbps,ack,tx_time_ms\n0,6,TRUE,1\n0,54,FALSE,1\n1,6,1,1\n")
    assert values == [[6, 1], [54, 0], [6, 1]]


def test_latencies_need_no_times_and_a_row_number_is_no_path(read):
    _, values, facts = read(",5g,lte\n0,20,31\n1,22,30\n", name="latency_city.csv")
    assert (facts.signal, facts.columns, values) == ("latency", ["5g", "lte"], [[20, 31], [22, 30]])


@pytest.mark.parametrize(
    ("text", "hints", "message"),
    [
        ("", {}, "no table of numbers"),
        ("time_s,snr_db\n", {}, "no table of numbers"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
        ("10\n9\n9\n", {}, "--signal .* --period"),
        ("0,5,3\n1,5,4\n", {"signal": "snr"}, "--column and --time-column"),
        ("a,b\n20,31\n22,30\n", {}, "--signal"),
        ("time_s,dl_snr,ul_snr\n0,1,2\n1,1,2\n", {}, "'dl_snr' or .*'ul_snr'; give one --column"),
        ("pub_time,sub_time,snr\n0,1,2\n1,2,2\n", {}, "--time-column"),
        ("time,snr\n0,1\n10,2\n20,3\n", {}, "--time-unit"),
        ("time,snr\n45000.5,1\n45000.50001,2\n", {}, "--time-unit"),
        ("time_s,snr\n0,12,5\n1,13,5\n", {}, "header names 2 columns but its rows have 3"),
        (
            "time_ms\tsnr\n900\t1\n1,000\t2\n",
            {},
            "row 3: .*'1,000' could mark decimals or thousands",
        ),
        ("time_s,snr\n" + "".join(f"{-row},1\n" for row in range(9)), {}, "oldest first"),
        ("time_s,snr\n" + "".join(f"{row // 60},1\n" for row in range(200)), {}, "--period"),
        ("time_s,cqi\n0,22\n1,25\n2,3\n", {}, "'22' in row 2.* CQI from 0 to 15"),
        (CLEAN.replace("-2.5", "(2.5)").replace("-1", "1-"), {}, r"unreadable, such as '\(2.5\)'"),
        ("time_s,snr\n0,-\n1,-\n", {}, "fewer than two rows"),
        ('time_s,snr,note\n0,1,\n1,2,"oops\n2,3,\n', {}, "not a table at line"),
        ("time_s,rnti,snr\n" + "".join(f"{n},{n % 2},9\n" for n in range(9)), {}, "several links"),
        ("time (s) snr cqi\n0 5 9\n1 6 9\n", {}, "header names 4 columns but its rows have 3"),
        ("time_s,rtt_ms\n0,20\n1,22\n", {}, "one path"),
        (CLEAN, {"columns": ["snr_bd"]}, "did you mean 'snr_db'"),
        (CLEAN, {"columns": ["3"]}, "from 1 to 2"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_way_out(read, text, hints, message):
    with pytest.raises(InvalidError, match=f"^log.csv: .*{message}"):
        read(text, **hints)
