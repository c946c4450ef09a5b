"""Reads, renders and seals an evidence export."""
