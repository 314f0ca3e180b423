"""Words what is known of a table as facts. None may be shown before `Visibility` allows it."""
