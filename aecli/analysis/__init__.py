"""The statistics of hits and events that figures and summaries show."""
