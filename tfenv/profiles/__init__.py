"""The catalog of releases and the profiles that turn it into offers for a target. Facts live in the TOML files."""
