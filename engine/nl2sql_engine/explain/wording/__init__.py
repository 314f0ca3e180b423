"""Says what SQL does in plain words, by rule. What has no rule is quoted, never left out."""
