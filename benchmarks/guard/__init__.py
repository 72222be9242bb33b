"""Injects faults and honest changes into sites that know their truth, and judges the crawls."""
