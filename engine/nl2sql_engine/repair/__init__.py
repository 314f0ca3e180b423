"""Fixes, which mend SQL that the database rejects. SQL that it accepts is never changed here."""
