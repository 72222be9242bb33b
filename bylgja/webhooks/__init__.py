"""Posts each source's change events to the destinations in its config's `deliver`."""
