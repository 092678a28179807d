"""The Wi-Fi arena: one saturated link, scored by what it delivers in its airtime."""
