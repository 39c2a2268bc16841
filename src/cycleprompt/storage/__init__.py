"""The run directory: all SQL, stored records, call keys and migrations."""
