"""A sample database to try questions on."""
