"""What every layer needs: errors, arrays, ticks, text, files and settings."""
