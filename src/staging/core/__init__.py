"""What every layer needs: errors, arrays, options, and safe storage."""
