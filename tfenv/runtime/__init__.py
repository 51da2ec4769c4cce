"""A deployment as an app meets it: the manifest, the start-up check and activation. Imports nothing heavy."""
