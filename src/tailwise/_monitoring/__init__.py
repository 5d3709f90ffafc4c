"""A model's scores and its rows' drift, period by period, with alarms."""
