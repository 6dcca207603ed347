"""A folder of immutable, checksummed HDF5 segments with atomically committed versions. See store/FORMAT.md."""
