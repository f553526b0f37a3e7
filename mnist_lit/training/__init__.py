"""Jobs and the one loop over them, with calibration and evaluation."""
