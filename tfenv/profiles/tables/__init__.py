"""The catalog's TOML files, each beside the types of its rows.

An attribute has the name of its TOML key, and the TOML file says what it means. A row that lists packages to
install is a `Packages`.
"""
