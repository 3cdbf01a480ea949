"""What a 16-bit kernel may round, and the probes that find its systematic errors."""
