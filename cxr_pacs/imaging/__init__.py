"""File to radiograph: decoders, grey scale, resampling."""
