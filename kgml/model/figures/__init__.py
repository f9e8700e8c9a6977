"""The numbers in a report. `kgml.report` only draws them."""
