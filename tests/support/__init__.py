"""What the tests and the on-demand scripts share."""
