"""Words for the notes under a report."""

from linkpilot.sim_client.scenario import Conditions


def duration_text(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{round(seconds, 1):,g} s"


def feedback_text(conditions: Conditions, slot_s: float, *, reports: bool) -> str:
    rules = conditions.rules(slot_s)
    text = (
        f"One transmission every {duration_text(slot_s)}, whose result is known"
        f" {duration_text(rules.delay_slots * slot_s)} later"
    )
    if conditions.feedback_loss:
        text += f" or, {conditions.feedback_loss:.0%} of the time, never"
    if reports and rules.report_slots:
        period = duration_text(rules.report_slots * slot_s)
        return f"{text}; a biased SNR report in 2 dB steps every {period}."
    return f"{text}; no SNR reports." if reports else f"{text}."
