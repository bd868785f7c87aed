"""The table of ops. Each family's file ends with the records of its ops."""
