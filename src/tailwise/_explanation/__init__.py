"""Why a model answers as it does: the effect of one column, and each column's part in one row's answer."""
