"""Files and data frames to matrices: readers, the column schema and the spill cache."""
