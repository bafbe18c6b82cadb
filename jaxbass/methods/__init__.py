"""The methods of calibration."""
