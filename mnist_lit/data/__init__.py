"""Arrays to splits to batches on the device, and the data modules."""
