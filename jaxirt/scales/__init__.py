"""What a calibration says about its scale, and ways to move it."""
