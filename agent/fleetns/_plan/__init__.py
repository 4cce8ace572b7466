"""From declarations and live state to the writes that close the gap. Pure."""
