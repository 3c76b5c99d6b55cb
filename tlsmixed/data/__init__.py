"""The caller's data as plain arrays: frames, columns, levels, temperature records and trees."""
