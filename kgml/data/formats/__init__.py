"""One reader for each kind of file. `kgml.data.table` is the door to them all."""
