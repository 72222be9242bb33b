"""Months of unattended running, against sites that know their own truth."""
