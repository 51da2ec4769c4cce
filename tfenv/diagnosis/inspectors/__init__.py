"""Inspectors read machines, installs and binaries. They judge nothing and change nothing."""
