"""The verbs that act on a deployment folder, as functions."""
