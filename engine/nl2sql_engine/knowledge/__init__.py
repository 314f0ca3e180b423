"""What a team has written down about its data."""
